"""Saves the Q, K and V that GPT-2 forms on a text, computed on the CPU.

python scripts/measure/gpt2_inputs.py TEXT_FILE OUT.safetensors
"""

import sys
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch.nn import functional

MODEL = "openai-community/gpt2"
TOKENS = 512
KEPT_LAYERS = (0, 2, 4, 7, 11)


def main(text_file: str, out: str) -> None:
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokens = tokenizer.encode(" ".join(Path(text_file).read_text().split())).ids[:TOKENS]

    def dense(x: torch.Tensor, name: str) -> torch.Tensor:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def normed(x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.layer_norm(x, [768], weights[f"{name}.weight"], weights[f"{name}.bias"])

    x = weights["wte.weight"][tokens] + weights["wpe.weight"][: len(tokens)]
    kept = {}
    for layer in range(12):
        block = f"h.{layer}"
        qkv = (
            dense(normed(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
            .view(-1, 3, 12, 64)
            .permute(1, 2, 0, 3)
        )
        if layer in KEPT_LAYERS:
            kept[f"layer {layer}"] = qkv.half().contiguous()
        o = functional.scaled_dot_product_attention(*qkv, is_causal=True)
        x = x + dense(o.transpose(0, 1).flatten(1), f"{block}.attn.c_proj")
        hidden = functional.gelu(
            dense(normed(x, f"{block}.ln_2"), f"{block}.mlp.c_fc"), approximate="tanh"
        )
        x = x + dense(hidden, f"{block}.mlp.c_proj")
    logits = (
        functional.layer_norm(x, [768], weights["ln_f.weight"], weights["ln_f.bias"])
        @ weights["wte.weight"].T
    )
    loss = functional.cross_entropy(logits[:-1], torch.tensor(tokens[1:]))
    print(f"loss {loss:.2f} on {len(tokens)} tokens")
    save_file(kept, out)


if __name__ == "__main__":
    main(*sys.argv[1:])
