"""Imports run one way, from later layers to earlier ones, and never in a circle."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import probcost

ROOT = Path(probcost.__file__).parent
LAYERS = """
    _util _data _numerics gaussian sampling kernels integration vi costs divergences fitting
    gp.solvers gp.model gp.inference gp.hyperparameters gp.prediction gp.structure gp.fitting
    gp.outputs gp.io gp.estimators solvers tuning plot
""".split()  # noqa: SIM905


def name_of(path):
    parts = path.relative_to(ROOT.parent).with_suffix("").parts
    return ".".join(parts[:-1] if parts[-1] == "__init__" else parts)


MODULES = {name_of(path): path for path in ROOT.rglob("*.py")}


def imports(path):
    """The package's modules that a file imports, inside functions too, but not just for types."""
    package = ".".join(path.relative_to(ROOT.parent).parent.parts)
    tree = ast.parse(path.read_text("utf-8"))
    tree.body = [x for x in tree.body if not ast.unparse(x).startswith("if TYPE_CHECKING")]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{source}.{alias.name}" for alias in node.names)
            yield from {name if name in MODULES else source for name in names} & MODULES.keys()


def layer(module):
    (place,) = (i for i, name in enumerate(LAYERS) if f"{module}.".startswith(f"probcost.{name}."))
    return place


def test_no_module_imports_from_a_later_layer():
    pairs = [(module, other) for module, path in MODULES.items() for other in imports(path)]
    assert len(pairs) > len(MODULES)
    assert [pair for pair in pairs if layer(pair[0]) < layer(pair[1])] == []


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: set(imports(path)) for module, path in MODULES.items()}
    assert len([*TopologicalSorter(graph).static_order()]) == len(MODULES)
