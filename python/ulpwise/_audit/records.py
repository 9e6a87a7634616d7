"""What an audit has been asked, and the entries that it makes in its ledger."""

import collections
import contextlib
import os
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from typing import Any, Literal

from .. import _core
from .._core import BadInput
from .._functions.judging import ZERO_GRADIENT, ZERO_INPUT
from .._functions.self_check import Mistranslated
from .._functions.trees import Function, named_outputs, tensors_in
from .._verdicts.checks import Arguments, Verdict, amended, verdict_of
from .._verdicts.loans import BorrowedArrays
from .._verdicts.results import Ledger, Results, saved_if_failed, short_digest, unjudged
from .time_limit import TimeLimit
from .unseen import is_capturing, is_plain

# Whether the user asked for this very call to be judged.
Named = Literal["case", "nothing"]
Fields = dict[str, str]

_NEVER_APPLIED = (
    "it never ran, so its reference was not used; check that key, and if the call is inside "
    'compiled code, run it under torch.compiler.set_stance("force_eager")'
)


def _owed(path: str, call: str) -> list[str]:
    """Why the audit is not green. A suite's advice would be `expect`, which an audit lacks."""
    return [f"{call} in {path} must be judged, and was not"]


def _has_no_number(result: Any, may_be_masked: bool) -> bool:
    real = (y for y in named_outputs(result).values() if is_plain(y) and y.is_floating_point())
    first = next((y for y in real if y.numel() > 0), None)
    if first is None:
        return False
    y = first.detach().float() if first.element_size() == 1 else first.detach()
    return not (y.isfinite().any() or (may_be_masked and y.isneginf().all()))


def _own_key(key: Any) -> Any:
    """The operator of a custom_op, and the module inside a compiled one."""
    return getattr(key, "_opoverload", getattr(key, "_orig_mod", key))


class AuditRecords:
    def __init__(
        self,
        references: Mapping[Any, Function],
        seconds: float | None,
        overwrites: Collection[str],
        keywords: dict[str, Any],
    ) -> None:
        self.verdicts: list[Verdict] = []
        self.unjudged: dict[tuple[str, str], list[str]] = collections.defaultdict(list)
        for key, each in references.items():
            if not callable(each):
                raise BadInput(f"the reference for {key!r} must be a function, not {each!r}")
        self.references = {_own_key(key): each for key, each in references.items()}
        self.keywords, self._time_limit = keywords, TimeLimit(seconds)
        self.overwrites = [overwrites] if isinstance(overwrites, str) else overwrites
        self.ending = contextlib.ExitStack()  # Takes the audit's hooks off again.
        self.if_backward_follows: list[Callable[[], None]] = []
        self._due: list[Callable[[], None]] = []
        # Compiled functions, which may share a name: each must be judged on some call.
        self.required: dict[Hashable, tuple[str, str]] = {}
        self.judged: set[Hashable] = set()
        self._applied: set[Hashable] = set()
        self._admitted: set[Hashable] = set()
        self._counts: collections.Counter[Hashable] = collections.Counter()

    @contextlib.contextmanager
    def opened(self, out: Any, baseline: Any) -> Iterator[None]:
        if hasattr(self, "ledger"):
            raise BadInput("this audit has run already; make another")
        self.captures = None if out is None else os.path.join(out, "captures")
        with Ledger(out=out, baseline=baseline) as self.ledger, self.ending:
            yield
            for judge in self._due:
                judge()
            for key, (path, call) in self.required.items():
                if key not in self.judged:
                    self.leave_out(path, call, "none of its calls could be judged", "case")
            for key in [key for key in self.references if key not in self._applied]:
                name = getattr(key, "__name__", str(key))
                self.leave_out("the model", name, _NEVER_APPLIED, "case")

    @property
    def results(self) -> Results:
        if not hasattr(self, "ledger"):
            raise BadInput("this audit has not begun; use it as `with ulpwise.audit() as audit:`")
        return self.ledger.results

    def key_among(self, *keys: Any) -> Any:
        """The first that has a reference, which is now applied."""
        key = next((key for key in keys if key in self.references), None)
        if not is_capturing():
            self._applied.add(key)
        return key

    def backward_runs(self) -> None:
        self._due += self.if_backward_follows
        self.if_backward_follows.clear()

    def _fields(self, path: str, call: str) -> Fields:
        # The same call of the same model has the same id in every run.
        self._counts[path, call] += 1
        return {
            "kernel": call,
            "name": path,
            "id": short_digest(path, call, self._counts[path, call]),
        }

    def leave_out(self, path: str, call: str, reason: str, named: Named = "nothing") -> None:
        self.unjudged[call, reason].append(path)
        omissions = _owed(path, call) if named == "case" else []
        fields = self._fields(path, call)
        self.ledger.add(unjudged("declined", reason, omissions=omissions, **fields), named)

    def admits(self, path: str, call: str, args: Any, key: Any = None) -> bool:
        """The first call under each of the user's keys is judged, whatever time is left."""
        if is_capturing():
            self.leave_out(path, call, "it is being captured in a CUDA graph")
            return False
        kind = call, *(x.shape for x in tensors_in(args) if is_plain(x))
        is_first = key is not None and (key, call) not in self._admitted
        self._admitted.add((key, call))
        if self._time_limit.admits(kind) or is_first:
            return True
        self.leave_out(path, call, "skipped, to stay within the time limit")
        return False

    @contextlib.contextmanager
    def trying(self, path: str, call: str, named: Named = "nothing") -> Iterator[None]:
        """The model runs on, whatever happens inside."""
        try:
            with self._time_limit.spending():
                yield
        except Mistranslated as refusal:  # It may hide a fault, so the audit is not green.
            self.leave_out(path, call, str(refusal), "case")
        except BadInput as refusal:
            self.leave_out(path, call, str(refusal).partition("\n")[0], named)
        except Exception as error:
            self.leave_out(path, call, f"judging it raised {error!r}"[:400], "case")

    def require_numbers(self, path: str, call: str, result: Any, is_model: bool = False) -> bool:
        """Any kernel passes on NaN and infinities. Inside a model, all -inf is a masked block."""
        if is_void := not is_capturing() and _has_no_number(result, may_be_masked=not is_model):
            reason = "its result is all NaN or infinite, so a wrong kernel could pass too"
            self.leave_out(path, call, reason, "case")
        return not is_void

    def judge(
        self,
        path: str,
        call: str,
        judge: Callable[[Fields], Verdict],
        result: Any,
        named: Named = "nothing",
        can_pass: bool = True,
    ) -> bool:
        """Whether it passed or failed."""
        with self.trying(path, call, named):
            verdict = judge(self._fields(path, call))
            if verdict.outcome == "fail" or (can_pass and self.require_numbers(path, call, result)):
                # A model meets zeros, as in its first state. Another call must then be judged.
                is_zero = verdict.record.get("reason") in (ZERO_INPUT, ZERO_GRADIENT)
                is_owed = is_zero and named == "case"
                if verdict.outcome == "inconclusive" and named == "case" and not is_zero:
                    verdict = amended(verdict, omissions=_owed(path, call))
                self.verdicts.append(self.ledger.add(verdict, "kernel" if is_owed else named))
                return verdict.outcome != "inconclusive"
        return False

    def judge_problem(self, path: str, op: str, keywords: dict[str, Any], result: Any) -> None:
        def judge(fields: Fields) -> Verdict:
            given = Arguments(op, keywords | {"kernel": op})
            loan = BorrowedArrays(given.arrays, given.options.get("oracle", "auto"))
            made = verdict_of(*_core.check(loan.memories, given.keys, given.options, loan.places))
            verdict = amended(made, **fields)
            return saved_if_failed(verdict, self.captures, given.arrays, given.keys, given.options)

        self.judge(path, op, judge, result)
