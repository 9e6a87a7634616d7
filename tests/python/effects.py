"""What the tests of a kernel's effects share. They run on a GPU, if there is one."""

import torch
import ulpwise

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def randn(*shape):
    return torch.randn(*shape, device=DEVICE)


def causes(kernel, reference, *inputs, **keywords):
    verdict = ulpwise.check_kernel(kernel, reference, *inputs, **keywords)
    assert verdict.outcome == "fail", str(verdict)
    return verdict.causes


def off(kernel, reference, *inputs, **keywords):
    outputs = ulpwise.check_kernel(kernel, reference, *inputs, **keywords).record["outputs"]
    return [output["name"] for output in outputs if output["elements_off"]]
