import ast
import graphlib
import importlib.util
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "python" / "ulpwise"
LAYERS = [
    "_core _windows",
    "_arrays",
    "_verdicts",
    "_kernels _trace",
    "_functions",
    "_expect _suites _audit",
    "replay _pytest __main__",
    "pytorch judge",
    "__init__",
]
HEIGHTS = {part: height for height, parts in enumerate(LAYERS) for part in parts.split()}


def imports():
    """By module, those of the package that it imports, inside functions too."""
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in [*PACKAGE.rglob("*.py"), PACKAGE / "_core.pyi"]
    }
    found = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                relative = "." * node.level + (node.module or "")
                base = importlib.util.resolve_name(relative, module.rpartition(".")[0])
                for name in (f"{base}.{each.name}" for each in node.names):
                    places = name, f"{name}.__init__", base, f"{base}.__init__"
                    found[module].add(next(place for place in places if place in paths))
    return found


def test_imports_point_down_and_make_no_cycle():
    needs = imports()
    graphlib.TopologicalSorter(needs).prepare()
    for module, others in needs.items():
        for other in others:
            own, theirs = module.split(".")[1], other.split(".")[1]
            assert own == theirs or HEIGHTS[theirs] < HEIGHTS[own], f"{module} imports {other}"
