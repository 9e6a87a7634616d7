"""Judges the gradients of PyTorch's attention back ends, and of FlagGems', on a GPU.

python scripts/measure/attention_backward.py OUT [SEED [NAME...]]

OUT gets a line for each run, and captures of the first failures. Half the runs give the oracle the
kernel's own O. Each is also held to FlashAttention's rule and to PyTorch's factors.
"""

import collections
import itertools
import json
import math
import multiprocessing
import os
import sys
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

import torch
import ulpwise
from ulpwise import pytorch

PYTORCH_FACTORS = {"dq": 180, "dk": 16, "dv": 4}

# Heads, key heads, queries, keys, head size and mask.
SHAPES = [
    (2, 2, 128, 128, 64, "none"),
    (2, 2, 128, 128, 64, "causal"),
    (4, 1, 96, 96, 32, "causal"),
    (1, 1, 200, 200, 128, "causal"),
    (2, 2, 17, 515, 64, "none"),
    (4, 2, 2, 256, 128, "none"),
    (1, 1, 384, 77, 40, "none"),
    (1, 1, 64, 192, 256, "none"),
    (2, 2, 64, 64, 16, "none"),
    (1, 1, 320, 320, 64, "none"),
    (2, 2, 128, 128, 64, "window"),
    (2, 2, 64, 128, 64, "bias"),
    (2, 1, 768, 768, 64, "causal"),
    (1, 1, 520, 2048, 128, "none"),
]


def waves(x):
    return torch.arange(x.numel()).view(x.shape).double().sin().float()


def first_key_rules(q, k, v, do):
    q[..., 0], k[..., 0], k[..., 0, 0] = 4, 0, 12
    return q, k, v, do


def outlier_channel(x):
    x[..., 3] = 6 + x[..., 3] / 4
    return x


FAMILIES = {
    "normal": lambda *all: all,
    "positive": lambda *all: [torch.rand_like(x) for x in all],
    "integers": lambda *all: [x.round() for x in all],
    "waves": lambda q, k, v, do: (waves(q), waves(k).flip(-1), waves(v), waves(do).flip(-2)),
    "repeated": lambda *all: [x[..., torch.arange(x.shape[2]) % 5, :] for x in all],
    "heavy-tailed": lambda q, k, v, do: (q, k, v**3, do**3),
    "outliers": lambda q, k, v, do: (outlier_channel(q), outlier_channel(k), v, do),
    "aligned": lambda q, k, v, do: (q, 1 + k / 2, 1 + v / 2, 1 + do / 8),
    "summed-loss": lambda q, k, v, do: (q, k, v, torch.ones_like(do)),
    "constant-v": lambda q, k, v, do: (q, k, torch.full_like(v, 0.7), do),
    "equal-scores": lambda q, k, v, do: (q * 0, k, v, do),
    "small-gradient": lambda q, k, v, do: (q, k, v, do / 1024),
    "first-key-rules": first_key_rules,
}


def gems(q, k, v, scale, window_left, window_right, bias, **_):
    import flag_gems

    if window_left is not None or bias is not None:
        raise ulpwise.Declined("it is run with causal masks only")
    return flag_gems.scaled_dot_product_attention(
        q, k, v, is_causal=window_right == 0, scale=scale, enable_gqa=q.shape[1] != k.shape[1]
    )


def attend(name, q, k, v, **keys):
    if name == "flex":
        keys.pop("bias")
        return pytorch.flex_attention(q, k, v, align="top-left", softcap=None, **keys)
    kernel = gems if name == "gems" else getattr(pytorch, f"{name}_attention")
    return kernel(q, k, v, align="top-left", layout="bhsd", mask=None, **keys)


def unfused(q, k, v, scale, window_left, window_right, bias):
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.mT * scale + (0 if bias is None else bias.to(q.dtype))
    rows, columns = (torch.arange(n, device=q.device) for n in scores.shape[-2:])
    seen = pytorch._visible(rows[:, None], columns[None, :], window_left, window_right)
    return scores.masked_fill(~seen, -math.inf).softmax(-1) @ v


def gradients(function, q, k, v, do, **keys):
    leaves = [x.detach().requires_grad_() for x in (q, k, v)]
    o = function(*leaves, **keys)
    return o, dict(zip(PYTORCH_FACTORS, torch.autograd.grad(o, leaves, do), strict=True))


def usual_rules(got, inputs, keys):
    """Whether each of the two passes it."""
    exact = gradients(unfused, *(x.double() for x in inputs), **keys)[1]
    baseline = gradients(unfused, *inputs, **keys)[1]

    def within(name, factor):
        error, usual = ((x[name] - exact[name]).abs().max() for x in (got, baseline))
        return bool(error <= factor * usual)

    return {
        "flash_rule": all(within(name, 2) for name in got),
        "pytorch_rule": all(within(name, PYTORCH_FACTORS[name]) for name in got),
    }


def run(task):
    out, seed, name, dtype, shape = task
    heads, kv_heads, queries, length, width, mask = shape
    # A compiled kernel has its scale built in.
    usual = width**-0.5
    scales = {"flex": [usual] * 4, "gems": [usual]}.get(name, [usual, 0.01, 0.3, 1.0])
    records, saved = [], 0
    for number, (scale, family) in enumerate(itertools.product(scales, FAMILIES)):
        torch.manual_seed(seed * 1000 + number)
        sizes = [(heads, queries), (kv_heads, length), (kv_heads, length), (heads, queries)]
        made = FAMILIES[family](*(torch.randn(1, *size, width) for size in sizes))
        inputs = [x.to("cuda", dtype).contiguous() for x in made]
        bias = torch.randn(1, heads, queries, length).to(inputs[0]) if mask == "bias" else None
        keys = {
            "scale": scale,
            "window_left": 40 if mask == "window" else None,
            "window_right": 0 if mask in ("causal", "window") else None,
            "bias": bias,
        }
        try:
            o, got = gradients(lambda *x, **keys: attend(name, *x, **keys), *inputs, **keys)
        except ulpwise.Declined:
            break
        except Exception as error:
            print(name, dtype, shape, "raised", repr(error)[:300], flush=True)
            break
        problem = dict(zip(("q", "k", "v", "do"), inputs, strict=True)) | keys | got
        problem["o"] = o if (number + seed) % 2 else None
        verdict = ulpwise.check_sdpa_backward(**problem)
        record = {"kernel": name, "dtype": str(dtype), "shape": shape, "family": family}
        record |= {"scale": scale, "given_o": problem["o"] is not None, "outcome": verdict.outcome}
        record |= {"used": verdict.budget_used, **usual_rules(got, inputs, keys)}
        if verdict.outcome == "fail":
            record["account"] = str(verdict)
            if (saved := saved + 1) <= 2:
                record["file"] = f"{name}-{os.getpid()}-{SHAPES.index(shape)}-{number}.safetensors"
                ulpwise.save_capture(out / record["file"], "sdpa-backward", **problem)
        records.append(record)
    return records


def main(out, seed="0", *names):
    (out := Path(out)).mkdir(parents=True, exist_ok=True)
    compiled = {"flex": [0, 1, 2, 10], "gems": [1]}
    tasks = [
        (out, int(seed), name, dtype, SHAPES[index])
        for name in names or ("flex", "cudnn", "efficient", "flash")
        for index in compiled.get(name, range(len(SHAPES)))
        for dtype in (torch.bfloat16, torch.float16)
    ]
    counts, used = collections.defaultdict(collections.Counter), collections.defaultdict(float)
    with (
        multiprocessing.get_context("spawn").Pool(min(len(tasks), 6)) as pool,
        open(out / "runs.jsonl", "w") as log,
    ):
        for record in itertools.chain.from_iterable(pool.imap_unordered(run, tasks)):
            print(json.dumps(record), file=log, flush=True)
            name = record["kernel"]
            counts[name][record["outcome"]] += 1
            counts[name].update(
                f"{r} rejects" for r in ("flash_rule", "pytorch_rule") if not record[r]
            )
            if record["outcome"] != "fail":
                used[name] = max(used[name], record["used"])
    for name, count in counts.items():
        print(f"{name}: {dict(count)}; short of failing, up to {used[name]:.2f} of budget")


if __name__ == "__main__":
    main(*sys.argv[1:])
