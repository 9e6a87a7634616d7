"""One reference for many kernels; and the GPU's screen of traced references, on the target host."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import ulpwise


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def rms_norm(x, weight):
    h = x.float()
    return (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight


REFERENCES = {
    "rms-norm": (rms_norm, [(600, 256), (256,)]),
    "swiglu": (lambda gate, up: F.silu(gate) * up, [(600, 256), (600, 256)]),
    "linear": (lambda x, w, b: F.gelu(F.linear(x, w, b)), [(600, 40), (256, 40), (256,)]),
    "mlp": (lambda x, a, b: F.gelu(x @ a) @ b, [(600, 32), (32, 48), (48, 256)]),
    "conv": (lambda x, w: F.conv2d(x, w, padding=1), [(4, 3, 64, 64), (10, 3, 3, 3)]),
    "pool": (lambda x: F.avg_pool3d(x.float(), 3, 1).to(x.dtype), [(2, 4, 20, 20, 20)]),
    "columns": (lambda x: (x - x.mean(0)) * x.abs().amax(0), [(600, 256)]),
    "scaled": (lambda x: x * 3.14, [(600, 256)]),
    "running-sum": (lambda x: x.float().cumsum(-1).to(x.dtype), [(2400, 40)]),
    "reversed-sum": (lambda x: x.float().flip(1).cumsum(1).flip(1).to(x.dtype), [(40, 8200)]),
    "running-product": (lambda x: (x.float() / 8 + 1).cumprod(-1).to(x.dtype), [(2400, 40)]),
    "pooled-conv": (
        lambda x, w: F.max_pool2d(F.conv2d(x, w), 3, 2, 1),
        [(2, 2, 130, 130), (6, 2, 3, 3)],
    ),
    "deep": (lambda x, a, b: F.layer_norm((x @ a).tanh(), [8]) @ b, [(1200, 8), (8, 8), (8, 40)]),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", REFERENCES)
def test_the_screen_passes_a_sound_result_and_finds_one_wrong_element(name, dtype):
    reference, shapes = REFERENCES[name]
    inputs = [normal(*shape, dtype=dtype) for shape in shapes]
    expected, y = ulpwise.expect(reference, *inputs, oracle="host"), reference(*inputs)
    sound = expected.check(y)
    assert sound and sound.record["screened_on"] and not sound.record["notes"], sound
    y = y.contiguous()
    y.view(-1)[y.abs().argmax()] *= 1.25
    assert expected.check(y).record["outputs"][0]["elements_off"] == 1


def test_it_keeps_its_own_inputs_and_follows_the_output_type():
    x, weight = normal(64, 256, dtype=torch.float32), normal(256, dtype=torch.float32)
    expected, y = ulpwise.expect(rms_norm, x, weight), rms_norm(x, weight)
    x.zero_()
    assert expected.check(y)
    assert expected.check(y * 1.001).outcome == "fail"
    assert expected.check(y[1:]).causes == ["wrong-result"]
    assert expected.check_kernel(rms_norm)
    assert expected.check_kernel(lambda x, weight: rms_norm(x.half(), weight)).outcome == "fail"


def test_an_operation_by_name():
    a, b = (normal(*shape, dtype=torch.float16).numpy() for shape in [(40, 64), (64, 48)])
    d = a.astype(np.float32) @ b.astype(np.float32)
    expected = ulpwise.expect("gemm", a=a, b=b)
    a[:] = 0
    assert expected.check(d) and expected.check(d=d.astype(np.float16))
    assert expected.check(d * np.float32(1.001)).outcome == "fail"
    with pytest.raises(ulpwise.BadInput, match="'a' is no output"):
        expected.check(d, a=a)


def test_what_the_gpu_lacks_is_judged_on_the_cpu_and_says_so():
    x = normal(8, 64, dtype=torch.float32)
    verdict = ulpwise.check_function(lambda x: x.sort().values, [x], x.sort().values, oracle="host")
    assert verdict and "screened_on" not in verdict.record
    assert "judged on the CPU, since only the CPU takes sorts" in verdict.record["notes"][0]


@pytest.mark.parametrize("pick", [torch.argmax, torch.argmin])
def test_the_screen_finds_one_wrong_index(pick):
    x = normal(600, 6, 256, dtype=torch.float32)
    x[300, 2, 7] = float("nan")
    expected, y = ulpwise.expect(lambda x: pick(x, 1), x, oracle="host"), pick(x, 1)
    sound = expected.check(y)
    assert sound and sound.record["screened_on"], sound
    y[301, 9] ^= 1
    assert expected.check(y).record["outputs"][0]["elements_off"] == 1


def test_the_screen_allows_for_operands_cut_to_tf32():
    a, b = (normal(*shape, dtype=torch.float32) for shape in [(1200, 24), (24, 64)])
    cut = [(x.view(torch.int32) & -(1 << 13)).view(torch.float32) for x in (a, b)]
    expected, y = ulpwise.expect(torch.mm, a, b, oracle="host", contract="tf32"), torch.mm(*cut)
    sound = expected.check(y)
    assert sound and sound.record["screened_on"], sound
    y[600, 7] += 0.04
    assert expected.check(y).record["outputs"][0]["elements_off"] == 1


def test_a_floor_that_is_kept_fails_nothing_however_low_it_is():
    def reference(x, weight, bias):
        return F.group_norm(F.linear(x, weight), 32).amin(1, keepdim=True) + bias

    shapes = (1024, 16), (512, 16), (512, 1, 1)
    inputs = [normal(*shape, dtype=torch.float32) for shape in shapes]
    assert ulpwise.check_function(reference, inputs, reference(*inputs))


def test_a_sum_past_the_limit_is_taken_in_parts():
    x = normal(1, 8192, dtype=torch.float32).abs().expand(8200, -1)
    expected, total = ulpwise.expect(torch.sum, x), x.double().sum().float()
    assert expected.check(total) and expected.check(total * 1.05).outcome == "fail"


def test_an_output_that_a_key_makes_an_input_is_refused():
    a, b, e = (normal(*shape, dtype=torch.float32) for shape in [(8, 16), (16, 12), (8, 12)])
    expected = ulpwise.expect("gemm", a=a, b=b, activation="drelu")
    with pytest.raises(ulpwise.BadInput, match="'e' is an input"):
        expected.check(a @ b * (e > 0), e=e)


def test_a_short_group_is_screened_by_its_own_count_of_terms():
    a, b = (normal(*shape, dtype=torch.float32).numpy() for shape in [(4, 512), (512, 512)])
    sizes = np.zeros(96, np.int32)
    sizes[[0, 20, 37]] = 250, 259, 3
    problem = {"a": a, "b": b, "k_offsets": np.r_[0, sizes.cumsum()].astype(np.int32)}
    d = ulpwise.reference("gemm", **problem)["d"].copy()
    d.view(np.int32)[37, 1, abs(d[37, 1]).argmax()] += 16
    verdict = ulpwise.check_gemm(**problem, d=d, oracle="host")
    assert verdict.outcome == "fail" and verdict.record["screened_on"]


def test_errors_that_cancel_in_one_row_raise_no_floor():
    def reference(x, w, gate, c):
        twice = (x @ w).float()[:, None, :] * torch.stack([torch.ones_like(gate), gate], 1).float()
        return twice.flatten(1) @ torch.cat([w, -w]).float() @ w.float() + c

    inputs = normal(1800, 48), normal(48, 48) / 7, torch.zeros(1800, 1).bfloat16()
    inputs[2][777] = 1
    inputs += (normal(1800, 48, dtype=torch.float32),)
    y = reference(*inputs)
    y[777, 5] += 1e-3
    verdict = ulpwise.check_function(reference, inputs, y, oracle="host")
    assert verdict.outcome == "fail" and verdict.record["screened_on"]
