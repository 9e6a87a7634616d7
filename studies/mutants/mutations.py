"""Small mechanical changes to the source of a Triton kernel. None touches what a loop runs over."""

import ast
import copy
import difflib
import itertools
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

OTHER_COMPARISON = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
OTHER_OPERATOR = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mod,
    ast.Mod: ast.FloorDiv,
    ast.BitAnd: ast.BitOr,
}
OTHER_FUNCTION = {"maximum": "minimum", "max": "min", "sum": "max", "exp": "exp2", "exp2": "exp"}


class Mutation(NamedTuple):
    kind: str
    line: int
    before: str
    after: str
    source: str  # Of the whole kernel, with its decorators.


def _names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _assigned_in(node: ast.AST) -> set[str]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _steering(kernel: ast.FunctionDef) -> set[str]:
    """The names that a loop's bounds or step follow from."""
    nodes = list(ast.walk(kernel))
    if any(isinstance(node, ast.While) for node in nodes):
        raise ValueError(f"{kernel.name} has a while loop, which a mutant might never leave")
    names = set().union(*(_names_in(node.iter) for node in nodes if isinstance(node, ast.For)))
    assignments = [node for node in nodes if isinstance(node, ast.Assign | ast.AugAssign)]
    while more := {n for a in assignments if _assigned_in(a) & names for n in _names_in(a)} - names:
        names |= more
    return names


def _open_nodes(body: list[ast.stmt], steering: set[str]) -> Iterator[ast.AST]:
    for statement in body:
        steers = _assigned_in(statement) & steering
        if isinstance(statement, ast.For | ast.If):
            if isinstance(statement, ast.If) and not steers:
                yield from ast.walk(statement.test)
            yield from _open_nodes(statement.body + statement.orelse, steering)
        elif not steers:
            yield from ast.walk(statement)


def _changed(node: Any, **fields: Any) -> Any:
    return type(node)(**dict(ast.iter_fields(node)) | fields)


def _less_one(node: ast.expr) -> ast.expr:
    return ast.BinOp(node, ast.Sub(), ast.Constant(1))


def _changes_of(node: ast.AST, names: set[str]) -> Iterator[tuple[str, Any]]:
    """Each kind of change, and what takes the node's place."""
    match node:
        case ast.Compare(ops=[test], comparators=[bound]) if type(test) in OTHER_COMPARISON:
            yield "bound", _changed(node, ops=[OTHER_COMPARISON[type(test)]()])
            yield "bound", _changed(node, comparators=[_less_one(bound)])
        case ast.BinOp(left, operator, right) if type(operator) in OTHER_OPERATOR:
            yield "operator", _changed(node, op=OTHER_OPERATOR[type(operator)]())
            for kept in (left, right):
                yield "mask" if isinstance(operator, ast.BitAnd) else "dropped term", kept
        case ast.AugAssign(target, operator, value) if type(operator) in OTHER_OPERATOR:
            yield "operator", _changed(node, op=OTHER_OPERATOR[type(operator)]())
            yield "dropped term", ast.Pass()
            yield "dropped term", ast.Assign([target], value, lineno=0)
        case ast.Assign([ast.Name(name)]):
            for narrow in ("float16", "bfloat16"):
                cast = f"if {name}.dtype == tl.float32: {name} = {name}.to(tl.{narrow})"
                yield "added cast", [node, *ast.parse(f"{cast}.to(tl.float32)").body]
        case ast.Call(ast.Attribute(value, "to" | "cast"), [ast.Attribute(attr="float32")]):
            yield "dropped cast", value
        case ast.Call(ast.Attribute(attr="load" | "store"), keywords=given) if given:
            kept = [each for each in given if each.arg not in ("mask", "other")]
            yield "mask", _changed(node, keywords=kept)
        case ast.Attribute(ast.Name("tl"), function) if function in OTHER_FUNCTION:
            yield "operator", _changed(node, attr=OTHER_FUNCTION[function])
        case ast.Constant(float(value)) if value:
            yield "constant", ast.Constant(value * 1.001)
        case ast.Constant(int(value) | float(value)) if not isinstance(value, bool):
            yield "constant", ast.Constant(value + 1)
        case ast.Call(ast.Name("float")):
            yield "constant", ast.Constant(0.0)
        case ast.Name(name, ast.Load()) if "stride" in name:
            yield "stride", _less_one(node)
        case ast.Name(name, ast.Load()) if name in names:
            for other in difflib.get_close_matches(name, sorted(names - {name}), 1):
                yield "wrong name", ast.Name(other, ast.Load())


def _with(kernel: ast.FunctionDef, old: ast.AST, new: Any) -> str:
    class Replacer(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            return new if node is twin else self.generic_visit(node)

    twins: dict[int, Any] = {}
    whole = copy.deepcopy(kernel, twins)
    twin = twins[id(old)]
    return ast.unparse(Replacer().visit(whole))


def mutations_of(module_source: str, name: str, seed: int) -> Iterator[Mutation]:
    """All of them, in a seeded order in which the kinds take turns."""
    kernel = next(n for n in ast.parse(module_source).body if getattr(n, "name", "") == name)
    names = _assigned_in(kernel) | {each.arg for each in kernel.args.args}
    changes = [
        (kind, node, new)
        for node in _open_nodes(kernel.body, _steering(kernel))
        for kind, new in _changes_of(node, names)
    ]
    random.Random(f"{seed} {name}").shuffle(changes)
    by_kind: dict[str, list[Any]] = {}
    for change in changes:
        by_kind.setdefault(change[0], []).append(change)
    sources = {ast.unparse(kernel)}
    for kind, old, new in filter(None, itertools.chain(*itertools.zip_longest(*by_kind.values()))):
        if (source := _with(kernel, old, new)) not in sources:
            sources.add(source)
            after = ast.unparse(new[-1].body[0] if isinstance(new, list) else new)
            yield Mutation(kind, old.lineno, ast.unparse(old), after, source)
