"""Audits pretrained language models on a padded batch.

python scripts/measure/audit_models.py MODEL TYPE [--backward] [--tokens 128] [--out FOLDER]

MODEL is a folder or a name on the Hugging Face hub, such as HuggingFaceTB/SmolLM2-135M-Instruct or
openai-community/gpt2. The batch is two pieces of this project's README, of which one is padded.
"""

import argparse
import time
from pathlib import Path

import torch
import transformers
import ulpwise

parser = argparse.ArgumentParser()
parser.add_argument("model")
parser.add_argument("type", choices=["bfloat16", "float16", "float32"])
parser.add_argument("--backward", action="store_true")
parser.add_argument("--tokens", type=int, default=128, help="in the batch, with the padding")
parser.add_argument("--seconds", type=float)
parser.add_argument("--contract")
parser.add_argument("--out")
options = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=options.type)
model.to(device)
tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
text = (Path(__file__).parents[2] / "README.md").read_text()[:3000]
tokens = torch.tensor(tokenizer(text).input_ids[: options.tokens], device=device).view(2, -1)
mask = torch.ones_like(tokens)
mask[1, : tokens.shape[1] // 3] = 0
labels = tokens.masked_fill(mask.cumsum(1) < 2, -100)


def run():
    model.zero_grad()
    with torch.set_grad_enabled(options.backward):
        result = model(input_ids=tokens, attention_mask=mask, labels=labels)
    if options.backward:
        result.loss.backward()
    return [result.loss, result.logits, *(each.grad for each in model.parameters())]


plain = run()
wall, processor = time.monotonic(), time.process_time()
with ulpwise.audit(seconds=options.seconds, out=options.out, contract=options.contract) as audit:
    audited = run()
wall, processor = time.monotonic() - wall, time.process_time() - processor
print(audit)
print(f"{wall:.0f} s, and {processor:.0f} s of processor time, on {device}")
torch.testing.assert_close(audited, plain, rtol=0, atol=0)
print("the loss, logits and gradients are those of a run without the audit, bit for bit")
