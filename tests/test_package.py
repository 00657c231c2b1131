"""The package as a whole: a cheap import, and public names that resolve and are documented."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import probcost as pc

ROOT = Path(__file__).parents[1]


def python(*arguments):
    """What a fresh interpreter prints."""
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def packages_after(statement):
    modules = python("-c", f"{statement}; import sys; print(*sys.modules)").split()
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names


def public_objects(module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public_objects(value)
        else:
            yield f"{module.__name__}.{name}", value


def documented_members(cls):
    """Those that probcost defines, on the class or on one of its bases."""
    bases = [base for base in reversed(cls.__mro__) if base.__module__.startswith("probcost")]
    members = {name: member for base in bases for name, member in vars(base).items()}
    return [
        name
        for name, member in members.items()
        if (inspect.isfunction(member) or isinstance(member, property | classmethod))
        and member.__doc__
        and not name.startswith("_")
    ]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """The HTML of the API reference, from a strict build of the manual."""
    site = tmp_path_factory.mktemp("site")
    python("-m", "mkdocs", "build", "--strict", "--site-dir", site)
    return "".join(page.read_text("utf-8") for page in site.glob("reference/*.html"))


def test_import_loads_only_the_lazy_loader():
    assert packages_after("import probcost") - packages_after("import lazy_loader") == {"probcost"}


def test_every_public_name_resolves_to_a_documented_callable():
    objects = dict(public_objects(pc))
    assert {"probcost.fit_vi", "probcost.solvers.Exact"} <= objects.keys()
    assert [
        name for name, value in objects.items() if not (callable(value) and value.__doc__)
    ] == []


def test_the_reference_has_every_public_name(reference):
    objects = dict(public_objects(pc))
    methods = {
        f"{name}.{member}"
        for name, value in objects.items()
        if inspect.isclass(value) and name.count(".") == 1
        for member in documented_members(value)
    }
    assert "probcost.GPRegressor.summary" in methods  # an inherited one
    headings = re.findall(r'<h\d id="(probcost[\w.]+)"', reference)
    shown = {heading.replace(".gp.solvers.", ".solvers.") for heading in headings}
    assert (objects.keys() | methods) - shown == set()


def test_the_reference_renders_formulas(reference):
    assert set(re.findall(r'<math [^>]*display="(\w+)"', reference)) == {"inline", "block"}
    assert re.findall(r":math:|\.\. math::|<m[io]>\\\w+", reference) == []
