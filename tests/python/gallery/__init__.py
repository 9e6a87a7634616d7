"""Reference functions of the kinds that transformer, diffusion and vision kernels have."""

from . import activations, losses, norms, products, quantising, routing, vision  # noqa: F401
from .entry import GALLERY, fused

__all__ = ["GALLERY", "fused"]
