"""A view costs memory for its elements, however far apart they lie."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
import ulpwise as uw
from ulpwise import _windows

torch = pytest.importorskip("torch")
FAR = 1 << 29  # Elements of fp32: 2 GiB.


@pytest.fixture
def little_memory():
    def peak():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    uw.check_kernel(torch.exp, torch.exp, torch.ones(4))  # What is loaded once does not count.
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    yield
    assert peak() - before < 200e6


def far_rows(offset=0):
    memory = torch.from_numpy(_windows.untouched_zeros(4 * (4 * FAR + offset))).view(torch.float32)
    return memory.as_strided((4, 16), (FAR, 1), offset).normal_()


def causes(kernel, reference, *inputs):
    return uw.check_kernel(kernel, reference, *inputs).record["causes"]


def test_windows_hold_every_element_within_their_allowance(monkeypatch):
    monkeypatch.setattr(_windows, "allowance", lambda element_bytes: 4 * element_bytes)
    draw = random.Random(1)
    for _ in range(300):
        shape = [draw.randint(1, 4) for _ in range(draw.randint(0, 3))]
        strides = [draw.choice([0, 1, 2, 5, 40, 700, 100_000]) for _ in shape]
        offset = draw.choice([0, 3])
        last = offset + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
        memory = np.zeros(2 * (last + draw.choice([1, 9])), np.uint8)
        windows = _windows.windows_of(shape, strides, 2, offset, len(memory), least_gap=1)
        for window in windows:
            window.of(memory)[...] = 1
        elements = np.ndarray(shape, np.uint16, memory, 2 * offset, [2 * n for n in strides])
        assert (elements == 0x101).all()
        assert memory.sum() <= 4 * elements.nbytes + 2 * (3 + 9)


@pytest.mark.parametrize("offset", [0, 5003])
def test_a_kernel_gets_the_strides_and_its_stray_writes_are_seen(little_memory, offset):
    x = far_rows(offset)

    def sound(given):
        assert given.stride() == x.stride() and (given.data_ptr() - x.data_ptr()) % 4096 == 0
        return given.exp()

    def writing_at(place):
        def kernel(given):
            given.as_strided((1,), (1,), given.storage_offset() + place).fill_(7)
            return x.exp()

        return kernel

    uw.assert_kernel(sound, torch.exp, x)
    uw.assert_kernel(torch.Tensor.exp_, torch.exp, x)
    assert causes(writing_at(3 * FAR + 2), torch.exp, x) == ["input-changed"]
    for place in (16, FAR - 1, 2 * FAR + 1000, 3 * FAR - 1):
        assert causes(writing_at(place), torch.exp, x) == ["out-of-bounds-write"]


def test_a_stray_read_finds_what_the_user_has_there(little_memory):
    x = far_rows()
    x.as_strided((4,), (FAR,), 16).fill_(1)
    wide = lambda x: x.as_strided((4, 17), x.stride()).sum(1)  # noqa: E731
    assert uw.check_kernel(wide, lambda x: x.sum(1), x).outcome == "fail"


def test_a_gradient_and_a_write_through_a_closure(little_memory):
    x = far_rows()
    uw.assert_kernel(torch.exp, torch.exp, x, backward=True)
    before = x.clone()

    def meddling(given):
        x[2, 3] = 9
        return given.exp()

    assert causes(meddling, torch.exp, x) == ["input-changed"]
    assert torch.equal(x, before)


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_a_named_operation_runs_on_strides_past_32_bits(little_memory, framework):
    def softmax(x, wraps=False, writes=False):
        x = torch.as_tensor(x)
        assert 2 * x.stride(0) > 1 << 32
        y = x.double().softmax(-1).float()
        if wraps:
            y[2] = x.as_strided((40,), (1,), 2 * x.stride(0) % (1 << 32)).softmax(-1)
        if writes:
            x[2, 1] = 0
        return y

    def first(**faults):
        kernel = uw.kernel("softmax", framework=framework)(lambda x: softmax(x, **faults))
        [verdict] = uw.run_suite(
            kernel, dtype="fp32", rows=3, cols=40, strides="past-2^32"
        ).verdicts
        return verdict

    assert first().outcome == "pass" and first(wraps=True).outcome == "fail"
    assert first(writes=True).record["causes"][0] == "input-changed"
