"""Reads back the dropout masks of PyTorch's attention back ends, and judges both passes by them."""

import itertools

import torch
import ulpwise
from ulpwise import pytorch

for name, dtype, (dropout, causal) in itertools.product(
    ("flash", "efficient", "cudnn", "math"),
    (torch.bfloat16, torch.float16),
    ((0.1, False), (0.3, True), (0.5, False)),
):
    torch.manual_seed(0)
    q, k, v, do = torch.randn(4, 1, 2, 128, 64).to(dtype)
    kernel = getattr(pytorch, f"{name}_attention")
    try:
        report = ulpwise.check_dropout(kernel, q=q, k=k, v=v, do=do, dropout=dropout, causal=causal)
    except ulpwise.Declined as reason:
        print(name, dtype, dropout, "declined:", reason)
        continue
    used = [round(each.budget_used, 2) for each in (report.forward, report.backward)]
    print(name, dtype, dropout, f"keeps {report.share_kept:.4f}", used, flush=True)
    if not report:
        print(report)
