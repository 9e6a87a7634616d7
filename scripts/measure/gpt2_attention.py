"""Judges PyTorch's attention back ends on what gpt2_inputs.py saved. It needs a GPU.

python scripts/measure/gpt2_attention.py INPUTS.safetensors
"""

import sys

import torch
import ulpwise
from safetensors.torch import load_file
from ulpwise import pytorch


def main(inputs: str) -> None:
    band = {"align": "top-left", "window_left": None, "window_right": 0, "scale": 0.125}
    dense = {"layout": "bhsd", "bias": None, "mask": None}
    for name in ("flash_attention", "efficient_attention", "cudnn_attention", "flex_attention"):
        rest = {"softcap": None} if name == "flex_attention" else dense
        for layer, qkv in load_file(inputs).items():
            for dtype in (torch.float16, torch.bfloat16):
                q, k, v = qkv.to("cuda", dtype)[:, None]
                o = getattr(pytorch, name)(q, k, v, **band, **rest)
                print(name, layer, dtype, ulpwise.check_sdpa(q=q, k=k, v=v, o=o, **band))


if __name__ == "__main__":
    main(*sys.argv[1:])
