"""A reference function, its inputs, and implementations of it that are sound or are not."""

import inspect
import re
import textwrap
from dataclasses import dataclass

import torch
from torch.utils._pytree import tree_map_only

GALLERY = {}


def low(x):
    """For faults: a step that is held in bf16."""
    return x.to(torch.bfloat16).to(x.dtype)


def cut(x):
    """For faults: a step that is truncated to bf16."""
    bits = x.detach().float().view(torch.int32) & ~0xFFFF
    return x + (bits.view(torch.float32) - x.detach())


def fused(function):
    """In fp32 throughout, with each output rounded once to the type that the function gives."""

    def kernel(*inputs, like=function):
        def widened(x):
            return x.float() if x.is_floating_point() else x

        with torch.no_grad():
            types = like(*inputs)
        outputs = function(*tree_map_only(torch.Tensor, widened, inputs))
        if isinstance(outputs, torch.Tensor):
            return outputs.to(types.dtype)
        return tuple(y.to(each.dtype) for y, each in zip(outputs, types, strict=True))

    kernel.__name__ = f"fused {function.__name__}"
    return kernel


@dataclass
class Entry:
    reference: object
    inputs: tuple  # A shape, a shape with a scale and a mean, or a function of the generator.
    edits: dict
    backward: bool

    def example(self, dtype, device="cpu"):
        generator = torch.Generator().manual_seed(0)

        def made(spec):
            if callable(spec):
                return spec(generator).to(device)
            shape, scale, mean = (*spec, 0)[:3] if isinstance(spec[0], tuple) else (spec, 1, 0)
            return (torch.randn(shape, generator=generator) * scale + mean).to(device, dtype)

        return tuple(map(made, self.inputs))

    def faults(self):
        """Each is the fused form of the reference with one piece of its text replaced."""
        source = textwrap.dedent(inspect.getsource(self.reference))
        source = source[re.search(r"^def ", source, re.M).start() :]
        kernels = {}
        for name, (old, new) in self.edits.items():
            assert source.count(old) == 1, (self.reference.__name__, old)
            scope = self.reference.__globals__ | {"low": low, "cut": cut}
            exec(source.replace(old, new), scope)
            faulty = fused(scope[self.reference.__name__])
            kernels[name] = lambda *inputs, faulty=faulty: faulty(*inputs, like=self.reference)
        return kernels


def entry(*inputs, backward=True, **edits):
    def register(reference):
        GALLERY[reference.__name__] = Entry(reference, inputs, edits, backward)
        return reference

    return register


def integers(count, *shape):
    return lambda generator: torch.randint(count, shape, generator=generator)


def labels(classes, rows):
    """Some are ignored."""
    return lambda generator: integers(classes, rows)(generator).index_fill(
        0, torch.tensor([3, 10]), -100
    )


def gain(*shape):
    return shape, 0.2, 1


def weight(*shape):
    return shape, torch.Size(shape[1:]).numel() ** -0.5
