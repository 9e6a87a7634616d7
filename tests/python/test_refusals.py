"""Which of a kernel's exceptions decline a case, and which fail it."""

import math
import shlex
import subprocess
import sys

import pytest
import ulpwise as uw
from test_departures import searched
from test_search import ONE_CASE, in_scratch  # noqa: F401

torch = pytest.importorskip("torch")
F = torch.nn.functional


@pytest.mark.parametrize("decay", [0.999, 0.4])
def test_a_scalar_outside_the_references_domain_is_no_crash(decay):
    limit = 1 if decay > 0.5 else 0.5

    def reference(x, decay):
        return x * torch.tensor(limit - decay).sqrt()

    def kernel(x, decay):
        return x * math.sqrt(limit - decay)

    assert uw.run_suite(kernel, reference, torch.randn(4, 8), decay)


def test_an_assert_that_stops_a_fixed_case_is_located_and_explained():
    def kernel(x):
        assert x.is_contiguous()
        return -x

    results = uw.run_suite(kernel, torch.neg, torch.randn(4, 8), **ONE_CASE | {"strides": "padded"})
    (found,) = results.failures
    assert "at test_refusals.py:" in str(found) and "(assert x.is_contiguous())" in str(found)
    assert 'raise ulpwise.Declined there, or pass strides="example"' in str(found)
    assert "rejected-input" in results.summary


@pytest.mark.parametrize("kind, is_green", [(ValueError, True), (RuntimeError, False)])
def test_a_kernels_own_check_declines_a_size_that_nobody_named_but_not_other_values(kind, is_green):
    def taking(is_taken):
        def kernel(x):
            if not is_taken(x):
                raise kind("not supported")
            return -x

        return uw.run_suite(kernel, torch.neg, torch.randn(4, 8), free={"x0": "_ n"})

    results = taking(lambda x: x.shape[1] % 8 == 0)
    assert bool(results) == is_green and "not supported at test_refusals.py" in str(results)
    assert not taking(lambda x: x.min() < 0)


def test_a_crash_in_a_script_has_a_replay_line(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import torch, ulpwise\n"
        "def kernel(x): return -x.view(-1).view(x.shape)\n"
        "results = ulpwise.run_suite(kernel, torch.neg, torch.randn(2, 4))\n"
        "print(results.failures[0].record['replay'])"
    )
    line = subprocess.run([sys.executable, script], capture_output=True, text=True).stdout
    again = subprocess.run([sys.executable, *shlex.split(line)[1:]], capture_output=True, text=True)
    assert again.returncode == 1 and "--strides padded" in line and "1 crashed" in again.stdout


def test_an_assert_on_the_kernels_own_result_hides_no_bug():
    def softplus(x):
        y = x.exp().log1p()
        assert y.isfinite().all()
        return y

    x = torch.randn(4, 8)
    failures = uw.run_suite(softplus, F.softplus, x).failures
    assert {each.causes[0] for each in failures} == {"wrongly-declined"}
    assert uw.run_suite(softplus, F.softplus, x, within={"x0": (-5, 5)})


def test_a_crash_on_a_label_that_the_kernel_says_it_ignores_is_a_finding():
    def kernel(x, labels, ignore_index=-100):
        return -x.log_softmax(1).gather(1, labels[:, None]).mean()

    example = torch.randn(6, 5), torch.arange(6) % 5
    results = searched(kernel, lambda x, labels: F.cross_entropy(x, labels), *example, finite=True)
    assert [each.outcome for each in results.failures] == ["crashed"]
