"""The fused optimisers, a parameter at a time. They compute in fp32, and round what they store."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from .table import widened

Given = dict[str, Any]
# The new values of one parameter and its state, by their arguments' names.
Updates = Iterator[tuple[str, Any]]


def _with_decay(given: Given, p: Any, g: Any) -> Any:
    return g + given["weight_decay"] * p if given["weight_decay"] else g


def _adam(is_decoupled: bool, given: Given, own: Given, g: Any) -> Updates:
    p, step = own["self"], own["state_steps"]
    lr, beta1, beta2 = given["lr"], given["beta1"], given["beta2"]
    if is_decoupled:
        p = p - lr * given["weight_decay"] * p
    else:
        g = _with_decay(given, p, g)
    yield "exp_avgs", (m := beta1 * own["exp_avgs"] + (1 - beta1) * g)
    yield "exp_avg_sqs", (v := beta2 * own["exp_avg_sqs"] + (1 - beta2) * (g * g))
    if given["amsgrad"]:
        yield "max_exp_avg_sqs", (v := v.maximum(own["max_exp_avg_sqs"]))
    below = v.sqrt() / (1 - beta2**step).sqrt() + given["eps"]
    yield "self", p - lr / (1 - beta1**step) * m / below


def _sgd(given: Given, own: Given, g: Any) -> Updates:
    g, momentum = _with_decay(given, own["self"], g), given["momentum"]
    if (v := own.get("momentum_buffer_list")) is not None:
        v = g if given["is_first_step"] else momentum * v + (1 - given["dampening"]) * g
        yield "momentum_buffer_list", v
        g = g + momentum * v if given["nesterov"] else v
    yield "self", own["self"] - given["lr"] * g


def _adagrad(given: Given, own: Given, g: Any) -> Updates:
    g = _with_decay(given, own["self"], g)
    yield "state_sums", (total := own["state_sums"] + g * g)
    lr = given["lr"] / (1 + (own["state_steps"] - 1) * given["lr_decay"])
    yield "self", own["self"] - lr * g / (total.sqrt() + given["eps"])


def _stepped(update: Callable[[Given, Given, Any], Updates], given: Given) -> None:
    if given["found_inf"] is not None and (given["found_inf"] == 1).item():
        return
    lists = {name: each for name, each in given.items() if isinstance(each, list) and each}
    for i in range(len(given["self"])):
        own = {name: widened(each[i]) for name, each in lists.items()}
        g, updates = own["grads"], {}
        if given["grad_scale"] is not None:
            g = updates["grads"] = g / given["grad_scale"]
        updates |= update(given, own, -g if given["maximize"] else g)
        for name, value in updates.items():
            lists[name][i].copy_(value)


FUSED: dict[str, Callable[[Given], None]] = {
    "_fused_adam_": functools.partial(_stepped, functools.partial(_adam, False)),
    "_fused_adamw_": functools.partial(_stepped, functools.partial(_adam, True)),
    "_fused_sgd_": functools.partial(_stepped, _sgd),
    "_fused_adagrad_": functools.partial(_stepped, _adagrad),
}
