"""Hears the calls above the operators: of modules, compiled code, custom operators and Triton."""

import contextlib
import functools
import gc
import inspect
import sys
import types
from collections.abc import Iterator
from typing import Any

import torch
from torch._dynamo import eval_frame

from .._core import BadInput
from .._functions.scope import is_library
from .._functions.trees import Function, name_of, named_outputs
from .gradients import nodes_behind
from .listener import Listener, label_of
from .taps import Taps, is_tapped
from .unseen import has_modes, observers_running, set_modes
from .whole import Pairing

_COMPILE = eval_frame._TorchDynamoContext.__call__
# The code that every compiled function and module is entered by.
(_ENTRY,) = (
    code
    for code in _COMPILE.__code__.co_consts
    if getattr(code, "co_name", "") == "compile_wrapper"
)
_OPERATORS = torch._ops.OpOverload, torch._ops.OpOverloadPacket
# These compile their own higher-order operators, whether or not the user asks.
_SELF_COMPILING = ("torch._higher_order_ops", "torch.nn.attention")
# What triton.jit makes. Under TRITON_INTERPRET=1 it is the second.
_TRITON_KERNELS = (
    ("triton.runtime.jit", "JITFunction"),
    ("triton.runtime.interpreter", "InterpretedFunction"),
)


def _owner_of_forward(module: Any) -> type:
    return next(each for each in type(module).__mro__ if "forward" in vars(each))


def _is_patched(module: Any) -> bool:
    owner = _owner_of_forward(module)
    if owner is torch.nn.Module or isinstance(
        module, torch.jit.ScriptModule | torch.fx.GraphModule
    ):
        return False
    return "forward" in vars(module) or not _is_defined_in(owner)


def _is_defined_in(owner: type) -> bool:
    forward = vars(owner)["forward"]
    # A patch may take the name of what it wraps, as a decorator does. Few norms have one of those.
    if owner.__name__.endswith("Norm") and hasattr(forward, "__wrapped__"):
        return is_library(getattr(forward, "__globals__", {}).get("__name__"))
    name, module = getattr(forward, "__qualname__", ""), getattr(forward, "__module__", "")
    # A function that makes classes may give them to another module.
    is_at_home = module == owner.__module__ or "<locals>" in owner.__qualname__
    return is_at_home and name.startswith(f"{owner.__qualname__}.")


def _is_written_out_norm(module: Any) -> bool:
    owner = _owner_of_forward(module)
    name, is_builtin = type(module).__name__, owner.__module__.startswith("torch.")
    return name.endswith("Norm") and (not is_builtin or name == "RMSNorm") and _is_defined_in(owner)


def _module_behind(function: Function) -> Any:
    """The module that it is a call of, if any."""
    inner = inspect.unwrap(function)
    is_call = name_of(inner) in ("_wrapped_call_impl", "_call_impl", "__call__", "forward")
    module = getattr(inner, "__self__", None) if is_call else inner
    return module if isinstance(module, torch.nn.Module) else None


class Callers:
    def __init__(self, listener: Listener) -> None:
        if is_tapped(torch.nn.Module._call_impl):
            raise BadInput("an audit is running already")
        self._listener, self._records, self._places = listener, listener.records, listener.places
        self._taps = Taps()
        self._unheard: set[str] = set()

    @contextlib.contextmanager
    def tapped(self) -> Iterator[None]:
        try:
            self._add_taps()
            yield
        finally:
            self._taps.remove()
        for name in sorted(self._unheard):
            self._records.leave_out(
                "another thread", name, "an audit sees only the thread that started it"
            )

    def _add_taps(self) -> None:
        taps = self._taps
        taps.add(torch.nn.Module._call_impl, self._module_runs)
        taps.add(_COMPILE, self._compiles)
        for each in gc.get_referrers(_ENTRY):
            self._tap_if_compiled(each)
        for operator in _OPERATORS:
            if any(isinstance(key, _OPERATORS) for key in self._records.references):
                taps.add(operator.__call__, self._operator_runs)
        taps.add(torch.cuda.CUDAGraph.replay, functools.partial(self._launches, "a CUDA graph"))
        for module, name in _TRITON_KERNELS:
            if (kernel := getattr(sys.modules.get(module), name, None)) is not None:
                taps.add(kernel.run, functools.partial(self._launches, "a Triton kernel"))

    def _launches(self, kind: str, launch: Function, args: Any, kwargs: Any) -> Any:
        name = name_of(getattr(args[0], "fn", args[0]))
        for each in [] if kwargs.get("warmup") else observers_running():
            each.launches(name, f"it is {kind} with no reference", (args, kwargs))
        return launch(*args, **kwargs)

    def _operator_runs(self, call: Function, args: Any, kwargs: Any) -> Any:
        listener, (func, *given) = self._listener, args
        packet = getattr(func, "overloadpacket", func)
        overload = getattr(packet, "default", func) if func is packet else func
        is_new = listener.is_listening() and packet not in listener.heard_whole
        only = [overload] if func is not packet or packet.overloads() == ["default"] else []
        if not is_new or (key := self._records.key_among(*only, packet)) is None:
            return call(*args, **kwargs)
        label = label_of(overload) if overload is not packet else packet._qualified_op_name
        listener.heard_whole.append(packet)
        try:
            pairing = Pairing(label, self._records.references[key], "case", key)
            return self._whole(pairing, lambda: call(*args, **kwargs), given, kwargs)
        finally:
            listener.heard_whole.pop()

    def _whole(self, pairing: Pairing, run: Function, args: Any, kwargs: Any) -> Any:
        result = self._listener.whole_call(pairing, run, args, kwargs)
        self._listener.judge_waiting()
        return result

    def _given_pairing(self, module: Any, label: str) -> Pairing | None:
        key = self._records.key_among(module, self._places.path_of(module), *type(module).__mro__)
        if key is None:
            return None
        reference = self._records.references[key]
        if not isinstance(reference, torch.nn.Module):
            reference = types.MethodType(reference, module)
        return Pairing(label, reference, "case", key, module)

    def _pairing_of(self, module: Any) -> Pairing | None:
        label = type(module).__name__
        if isinstance(module, eval_frame.OptimizedModule):
            return None  # It is judged where its compiled code is entered.
        if given := self._given_pairing(module, label):
            return given
        if is_patched := _is_patched(module):
            self._listener.cannot_see(label, "its forward is patched, and has no reference")
        if not _is_written_out_norm(module):
            return None
        # A patch must agree with the class, but that is not known to be all that it is meant to do.
        own = types.MethodType(type(module).forward, module)
        return Pairing(label, own, "nothing", None, module, is_own=True, can_pass=not is_patched)

    @contextlib.contextmanager
    def _paired(self, module: Any, pairing: Pairing) -> Iterator[None]:
        """The call that is judged is that of `forward`, after the module's hooks."""
        forward, own = module.forward, vars(module).get("forward")

        def put_back() -> None:
            if vars(module).get("forward") is heard:
                vars(module).pop("forward") if own is None else vars(module).update(forward=own)

        def heard(*args: Any, **kwargs: Any) -> Any:
            put_back()
            return self._whole(pairing, lambda: forward(*args, **kwargs), args, kwargs)

        vars(module)["forward"] = heard
        try:
            yield
        finally:
            put_back()

    def _module_runs(self, call: Function, args: Any, kwargs: Any) -> Any:
        listener, module = self._listener, args[0]
        if not listener.is_listening():
            if self._places.is_other_thread and not has_modes():
                self._unheard.add(type(module).__name__)
            return call(*args, **kwargs)
        with self._places.inside(path := self._places.path_of(module)):
            pairing = self._pairing_of(module)
            with self._paired(module, pairing) if pairing else contextlib.nullcontext():
                result = call(*args, **kwargs)
            listener.reads(result)
            if self._places.is_outermost:
                self._records.require_numbers(path, type(module).__name__, result, is_model=True)
        listener.judge_waiting()
        return result

    def _tap_if_compiled(self, function: Any) -> None:
        if isinstance(function, types.FunctionType) and function.__code__ is _ENTRY:
            self._taps.add(function, functools.partial(self._compiled_runs, function))

    def _compiles(self, compile: Function, args: Any, kwargs: Any) -> Any:
        with self._taps.lifted():
            made = compile(*args, **kwargs)
        # A compiled module's entry is made with the taps lifted, and so is not heard by itself.
        parts = vars(made).values() if isinstance(made, eval_frame.OptimizedModule) else [made]
        for each in parts:
            self._tap_if_compiled(each)
        return made

    def _compiled_pairing(self, function: Any, eager: Function, module: Any) -> Pairing:
        inner = inspect.unwrap(eager)
        label = f"compiled {name_of(inner if module is None else module)}"
        if (key := self._records.key_among(function, eager)) is not None:
            return Pairing(label, self._records.references[key], "case", key, eager)
        if module is not None and (given := self._given_pairing(module, label)):
            return given
        if not str(getattr(inner, "__module__", "")).startswith(_SELF_COMPILING):
            self._records.required.setdefault(eager, (self._places.now().path, label))
        return Pairing(label, eager, "nothing", eager, eager)

    def _compiled_runs(self, function: Any, call: Function, args: Any, kwargs: Any) -> Any:
        listener = self._listener
        if eval_frame._stance.stance == "force_eager":
            return call(*args, **kwargs)

        def run() -> Any:
            """As it would with no audit, and so with the same compiled code."""
            first, modes = torch.autograd._get_sequence_nr(), listener.step_aside()
            try:
                with self._taps.lifted():
                    result = call(*args, **kwargs)
            finally:
                set_modes(modes)
            for node in nodes_behind(named_outputs(result).values(), first, lambda _: False):
                hook = node.register_prehook(lambda _: self._compiled_backward_runs())
                self._records.ending.callback(hook.remove)
            return result

        if not listener.is_listening():
            with self._taps.lifted():
                return call(*args, **kwargs)
        eager = function._torchdynamo_orig_callable
        module = _module_behind(eager)
        path = self._places.now().path if module is None else self._places.path_of(module)
        with self._places.inside(path):
            return self._whole(self._compiled_pairing(function, eager, module), run, args, kwargs)

    def _compiled_backward_runs(self) -> None:
        self._records.backward_runs()
        self._listener.step_aside()  # Autograd puts the modes back after each node.
