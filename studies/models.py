"""Audits pretrained language models from the Hugging Face hub, on a padded batch of 128 tokens.

It needs transformers. The loss, logits and gradients must be those of a run with no audit.
"""

import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import torch
import ulpwise

from .tables import Result, having, table

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
TOKENS = 128
OUTCOMES = "pass", "inconclusive", "fail"


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--models", nargs="+", default=MODELS, help="folders, or names on the hub")
    parser.add_argument("--backward", action="store_true")
    parser.set_defaults(jobs=1, threads=2, case_limit=900)


def cases(given: Namespace) -> list[Result]:
    return [{"name": name, "dtype": t} for name in given.models for t in ("bfloat16", "float16")]


def judge(given: Namespace, name: str, dtype: str) -> Result:
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype).to(given.device)
    text = (Path(__file__).parents[1] / "README.md").read_text()[:3000]
    numbers = transformers.AutoTokenizer.from_pretrained(name)(text).input_ids[:TOKENS]
    tokens = torch.tensor(numbers, device=given.device).view(2, -1)
    mask = torch.ones_like(tokens)
    mask[1, : tokens.shape[1] // 3] = 0
    labels = tokens.masked_fill(mask.cumsum(1) < 2, -100)

    def run() -> list[torch.Tensor | None]:
        model.zero_grad()
        with torch.set_grad_enabled(given.backward):
            result = model(input_ids=tokens, attention_mask=mask, labels=labels)
        if given.backward:
            result.loss.backward()
        return [result.loss, result.logits, *(each.grad for each in model.parameters())]

    plain, start = run(), time.monotonic()
    with ulpwise.audit() as audit:
        audited = run()
    seconds, counts = time.monotonic() - start, Counter(each.outcome for each in audit.verdicts)
    torch.testing.assert_close(audited, plain, rtol=0, atol=0)
    cells = [name, dtype, *(counts[outcome] for outcome in OUTCOMES), seconds]
    return {"outcome": "green" if audit else "not green", "details": str(audit), "cells": cells}


def tables(results: list[Result]) -> Iterator[str]:
    header = ["Model", "Type", "Passed", "Inconclusive", "Failed", "Time, s"]
    yield table(header, (each["cells"] for each in having(results, "cells")))
