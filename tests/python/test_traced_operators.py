"""Each translation is held to PyTorch's own result, which must pass, and must fail if spoilt."""

import functools
import random

import pytest
import torch
import ulpwise
from torch import nn
from torch.nn import functional as F
from torch.testing._internal.two_tensor import TwoTensor

PICKS = torch.tensor([2, 0, 2, 3])
ROWS = torch.tensor([True, False, True, True])


def written_in_place(x):
    y = x.clone()
    y[1:3, ::2] *= 3
    y.mT[1].add_(x[0, :, 0])
    y.diagonal(dim1=0, dim2=1).zero_()
    return y.relu_()


def with_a_gradient(x):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(x.tanh().square().sum(), x)[0]


FUNCTIONS = {
    "views": lambda x: x.permute(2, 0, 1).reshape(6, 32).T.unfold(0, 4, 3) * 2,
    "chunks": lambda x: torch.stack(x.chunk(2, -1)).flip(1, -1).roll(2, 2) + x[0, 0, :4],
    "repeats": lambda x: x.repeat(1, 2, 1).repeat_interleave(2, -1)[:, 3:] * 3,
    "padding": lambda x: F.pad(x, (1, -2, 2, 0), value=0.3) * F.pad(x, (0, -1, 1, 1)),
    "reflection": lambda x: F.pad(x, (2, 1), "reflect") * 3,
    "in place": written_in_place,
    "triangles": lambda x: x.tril(1) - 2 * x.triu(),
    "indexing": lambda x: x[PICKS, :, PICKS - 4] * x[:, PICKS, PICKS].sum(1, True),
    "known mask": lambda x: x[ROWS] * 3,
    "masked write": lambda x: x.index_put((x > 1,), torch.tensor(0.5)),
    "scatter": lambda x: x.scatter(1, PICKS[:2].view(1, 2, 1).expand(3, 2, 8), 2 * x[:3, :2]),
    "scatter_add": lambda x: x.scatter_add(0, PICKS.view(4, 1, 1).expand(4, 6, 8), x * x),
    "one_hot": lambda x: x[:, 0] * F.one_hot(PICKS, 8) + 1,
    "powers": lambda x: x**3 + x.abs() ** 1.3 + 2**x + (x * x + 1) ** -2 + (x.abs() + 1) ** x,
    "logarithms": lambda x: (x * x).log1p() + x.expm1() + x.erf() + (x * x + 2).log10(),
    "steps": lambda x: (3 * x).floor() + (3 * x).ceil() + (3 * x).trunc() + x.sign() + x,
    "comparisons": lambda x: torch.where((x >= 0.5) | ~(x != 0) & (x <= 1), x, -x * 2),
    "activations": lambda x: F.leaky_relu(x) + F.elu(x) + F.hardswish(x) + F.mish(x) + F.relu6(x),
    "glu": lambda x: F.glu(x) + F.softsign(x[..., :4]) + torch.lerp(x, x * x, 0.3)[..., 4:],
    "extremes": lambda x: x.amax((0, 2)) - x.min() + x.max(0).values.sum(1) + x.amin(0)[:, 0],
    "spread": lambda x: x.std(1) + x.var(1, False) + x.norm(1, 1) + x.norm(dim=1),
    "inner softmax": lambda x: x.softmax(1) + x.log_softmax(0),
    "running sum": lambda x: x.cumsum(1),
    "sort": lambda x: x.sort(1),
    "smallest": lambda x: x.topk(3, largest=False),
    "places": lambda x: (x.max(1), x.argmin(0), x.argmax()),
    "vectors": lambda x: x[0] @ x[1, 0] + x[2, 0] @ x[3, 0],
    "baddbmm": lambda x: torch.baddbmm(x[..., :6], x, x.mT, beta=0.5, alpha=-2),
    "dilated groups": lambda x: F.conv1d(x, x[:, :3, :2], stride=2, dilation=2, groups=2),
    "3-D convolution": lambda x: F.conv3d(x[None, None], x[None, None, :2, :3, :2], padding=1),
    "ceil pooling": lambda x: F.avg_pool2d(x, 3, 2, 1, True) + F.max_pool2d(x, 3, 2, 1, 1, True),
    "upsampling": lambda x: F.interpolate(x[None], scale_factor=2) * 3,
    "weighted loss": lambda x: F.cross_entropy(
        x, PICKS[:, None].expand(4, 8), torch.arange(1.0, 7)
    ),
    "losses": lambda x: F.mse_loss(x, x * x) + F.smooth_l1_loss(x, -x) + F.l1_loss(x, 2 * x),
    "masked attention": lambda x: F.scaled_dot_product_attention(x, x, x, x[0, :, :6].detach()),
    "solves": lambda x: torch.linalg.solve_triangular(
        x[..., :6] / 8, x, upper=True, unitriangular=True
    ),
    "solves on the right": lambda x: torch.linalg.solve_triangular(
        x[0, :, :6] + 9 * torch.eye(6), x.mT, upper=False, left=False
    ),
    "trigonometry": lambda x: x.tan().atan() + (x / 5).asin() + x.cosh() + (x / 5).atanh(),
    "remainders": lambda x: x % 0.7 + x.fmod(0.3) + x.hypot(x.flip(0)) + x.atan2(x.flip(1)),
    "products": lambda x: x.prod(1) + x.cumprod(1)[:, 2],
    "scatter_reduce": lambda x: sum(
        x.scatter_reduce(0, PICKS.view(4, 1, 1).expand(4, 6, 8), x * 2, way, include_self=keeps)
        for way, keeps in [("amax", True), ("amin", False), ("mean", False), ("prod", True)]
    ),
    "bags": lambda x: sum(
        F.embedding_bag(PICKS, x[0], torch.tensor([0, 1, 1]), mode=mode)
        for mode in ("sum", "mean", "max")
    ),
    "adaptive pooling": lambda x: (
        F.adaptive_avg_pool2d(x, (4, 3)) + F.adaptive_max_pool2d(x, (4, 3))
    ),
    "pooling's places": lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True),
    "interpolation": lambda x: F.interpolate(x[None], (7, 11), mode="bilinear"),
    "grid_sample": lambda x: F.grid_sample(x[None], x[None, ..., :2] / 2, align_corners=False),
    "volumes": lambda x: F.grid_sample(x[None, None], x[None, None, :1, :, :3], align_corners=True),
    "reflected volumes": lambda x: F.grid_sample(
        x[None, None], x[None, None, :1, :, :3], "nearest", "reflection", False
    ),
    "signs of zeros": lambda x: x.abs().copysign(x.round()) + x * x.trunc().signbit(),
    "medians": lambda x: (x.median(1), x.kthvalue(2)),
    "a mask from data": lambda x: x[x > 0.5].sum() * x if x.sum() < 1e3 else x,
    "no axes or elements": lambda x: x[0, 0, 0].max(0).values.cumsum(0) + x[:, :0].sum(1),
    "gradient": with_a_gradient,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_translation_passes_pytorch_and_fails_a_slight_change(name):
    function = FUNCTIONS[name]
    x = torch.randn(4, 6, 8, generator=torch.Generator().manual_seed(1))
    ulpwise.assert_kernel(function, function, x, backward=name != "gradient")
    assert ulpwise.check_function(function, x, function(x * 1.001)).outcome == "fail"


def test_modules_are_traced_with_their_parameters_and_left_as_they_were():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(64, 5))
    x = torch.randn(6, 3, 6, 6)
    y = model(x)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    ulpwise.assert_function(model, x, y)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    verdict = ulpwise.assert_kernel(model.eval(), model, x, backward=True)
    assert "d3_weight" in [output["name"] for output in verdict.record["outputs"]]


def test_a_transformer_layer_is_traced_whole():
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(32, 2, 48, dropout=0, batch_first=True)
    x = torch.randn(2, 10, 32)
    ulpwise.assert_function(layer, x, layer(x))
    assert ulpwise.check_function(layer, x, layer(x) * 1.01).outcome == "fail"


def test_a_subclass_is_traced_unless_it_runs_its_own_operators():
    class Tagged(torch.Tensor):
        pass

    x = torch.randn(4, 8)
    ulpwise.assert_kernel(torch.exp, torch.exp, x.as_subclass(Tagged))
    for reference, given in (torch.exp, TwoTensor(x, x)), (lambda x: TwoTensor(x, x), x):
        with pytest.raises(ulpwise.BadInput, match="TwoTensor, which runs its own operators"):
            ulpwise.check_kernel(reference, reference, given)


def some_view(x, choose):
    for _ in range(choose.randint(0, 3)):
        if not x.ndim:
            break
        dim, other = choose.randrange(x.ndim), choose.randrange(x.ndim)
        start, way = choose.randrange(x.shape[dim]), choose.randrange(6)
        if way == 0:
            x = x.transpose(dim, other)
        elif way == 1:
            x = x.select(dim, start)
        elif way == 2 and dim != other:
            x = x.diagonal(0, dim, other)
        elif way == 3 and x.is_contiguous():
            x = x.view(choose.choice([n for n in (1, 2, 3, 4, 8) if x.numel() % n == 0]), -1)
        else:
            x = x[(slice(None),) * dim + (slice(start, None, choose.randint(1, 3)),)]
    return x


def some_program(seed, steps, x):
    choose, tensors = random.Random(seed), [x.clone(), x.mT.clone(), torch.zeros_like(x)]
    for _ in range(steps):
        target, source = (some_view(choose.choice(tensors), choose) for _ in range(2))
        row = torch.cat([source.flatten(), x.flatten().flip(0)])[: target.numel()].view(
            target.shape
        )
        target.copy_(row) if choose.random() < 0.5 else target.sub_(row).mul_(0.5)
    return tensors


@pytest.mark.parametrize("steps", [4, 40], ids=["in one stage", "in stages"])
def test_random_views_and_writes_keep_their_places(steps):
    x = torch.randn(3, 4, 6, generator=torch.Generator().manual_seed(0))
    for seed in range(100 // steps):
        program = functools.partial(some_program, seed, steps)
        verdict = ulpwise.check_kernel(program, program, x, backward=True)
        assert verdict.outcome != "fail" and verdict.budget_used < 1, (seed, verdict)


def test_label_smoothing_may_scale_its_terms_before_they_cancel():
    x, labels = torch.tensor([[1.7]]), torch.tensor([0])
    reference = functools.partial(F.cross_entropy, label_smoothing=0.1)
    share = torch.tensor(0.1)
    fused = (share.double() * x[0, 0].double() - share * x[0, 0]).float()  # What an FMA leaves.
    assert fused != 0
    assert ulpwise.check_function(reference, (x, labels), fused).outcome != "fail"
    assert ulpwise.check_function(reference, (x, labels), torch.tensor(1e-6)).outcome == "fail"
