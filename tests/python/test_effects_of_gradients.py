"""A backward pass is held to the same rules on writes, for the gradients and rows that count."""

import copy

import pytest
import torch
import ulpwise
from effects import DEVICE, causes, off, randn
from torch import nn
from torch.nn import functional as F


def product(backward):
    """x * w, whose gradients are `backward(dy, x, w)`."""

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(context, x, w):
            context.save_for_backward(x, w)
            return x * w

        @staticmethod
        def backward(context, dy):
            return backward(dy, *context.saved_tensors)

    return lambda x, w: Product.apply(x, w)


def test_every_gradient_is_judged_unless_the_user_picks_some():
    kernel, x, w = product(lambda dy, x, w: (dy, dy * x)), randn(4, 8), randn(4, 8)
    for weight in (w, nn.Parameter(w), nn.Parameter(w.T).T, nn.Parameter(w, False)):
        assert off(kernel, lambda x, w: x * w, x, weight, backward=True) == ["dx"]
    ulpwise.assert_kernel(kernel, torch.mul, x, w.requires_grad_(), backward=True)


def test_parameters_in_a_closure_get_gradients():
    layer, x = nn.Linear(16, 8, device=DEVICE), randn(4, 16)
    own, turned = copy.deepcopy(layer), (layer.weight * layer.weight).T
    ulpwise.assert_kernel(lambda x: own(x), lambda x: layer(x), x, backward=True)
    ulpwise.assert_kernel(lambda x: x @ turned, lambda x: x @ turned, x, backward=True)
    for kernel in (lambda x: F.linear(x, layer.weight.data, layer.bias), lambda x: layer(x).data):
        assert causes(kernel, lambda x: layer(x), x, backward=True)[0] == "missing-gradient"
    turned.sum().backward()
    assert layer.bias.grad is None and own.weight.grad is None


def test_a_backward_pass_may_write_only_to_what_it_returns():
    inputs = randn(2, 4, 8)
    in_place = product(lambda dy, x, w: (dy * w, dy.mul_(x)))
    scratching = product(lambda dy, x, w: (dy * w, dy.mul_(x).clone()))
    ulpwise.assert_kernel(in_place, torch.mul, *inputs, backward=True)
    assert causes(scratching, torch.mul, *inputs, backward=True) == ["input-changed"]
    ulpwise.assert_kernel(scratching, torch.mul, *inputs, backward=True, overwrites="dy")


def test_a_backward_pass_may_not_spoil_the_output():
    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(y := x.exp())
            return y

        @staticmethod
        def backward(context, dy):
            return context.saved_tensors[0].data.mul_(dy).clone()

    assert causes(Exp.apply, torch.exp, randn(4, 8), backward=True) == ["input-changed"]
    ulpwise.assert_kernel(Exp.apply, torch.exp, randn(4, 8), backward=True, overwrites="y")


def test_grad_outputs_are_used_as_given():
    def dense(dy):
        return dy.as_strided(dy.shape, (8, 1))

    kernel, inputs = product(lambda dy, x, w: (dense(dy) * w, dy * x)), randn(2, 4, 8)
    ulpwise.assert_kernel(kernel, torch.mul, *inputs, grad_outputs=randn(4, 8))
    assert off(kernel, torch.mul, *inputs, grad_outputs=[randn(8, 4).T]) == ["dx0"]
    with pytest.raises(ulpwise.BadInput, match=r"grad_outputs has shape \(8,\)"):
        ulpwise.check_kernel(kernel, torch.mul, *inputs, grad_outputs=randn(8))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_loss_may_store_its_gradient_before_it_scales_it_but_must_scale_it(dtype):
    def reference(x, labels):
        return F.cross_entropy(x.float(), labels)

    def fused(scales):
        class Loss(torch.autograd.Function):
            @staticmethod
            def forward(context, x, labels):
                context.dx = ((x.float().softmax(-1) - F.one_hot(labels, 500)) / len(x)).to(dtype)
                return reference(x, labels)

            @staticmethod
            def backward(context, dy):
                return context.dx * dy if scales else context.dx, None

        return Loss.apply

    inputs = randn(64, 500).to(dtype), torch.arange(64, device=DEVICE)
    ulpwise.assert_kernel(fused(True), reference, *inputs, backward=True)
    assert off(fused(False), reference, *inputs, backward=True) == ["dx"]


def test_where_hides_rows_and_nothing_that_only_looks_like_them():
    keep = torch.arange(8, device=DEVICE) < 5
    hidden = ~keep[:, None]

    def padded(dy, x, w):
        return (dy * w).masked_fill(hidden, torch.nan), (dy * x)[keep].sum(0)

    def wrong_dw(dy, x, w):
        return dy * w, (dy * x).sum(0) * keep

    def sums(x):
        return x * 2, x.sum(0)

    inputs = randn(8, 8), randn(8)
    ulpwise.assert_kernel(product(padded), torch.mul, *inputs, where=keep, backward=True)
    assert off(product(wrong_dw), torch.mul, *inputs, where=keep, backward=True) == ["dx1"]
    assert off(lambda x: (x * 2, x.sum(0) * keep), sums, inputs[0], where=keep) == ["y1"]
    for where, words in ((keep & False, "hides every row"), (keep.float().log(), "must be a mask")):
        with pytest.raises(ulpwise.BadInput, match=words):
            ulpwise.check_kernel(sums, sums, inputs[0], where=where)
