"""The code in the README, the manual and the examples runs."""

import re
import runpy
import sys
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]


def code_of(path):
    """A script, or each Python block of a page, even one indented under a list item."""
    text = path.read_text("utf-8")
    if path.suffix == ".py":
        return [text]
    blocks = re.findall(r"^ *```py\w*\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)
    return list(map(textwrap.dedent, blocks))


def case(path):
    code, words = "".join(code_of(path)), {"pymc": "pymc|arviz", "slow": "dask"}
    marks = [getattr(pytest.mark, mark) for mark in words if re.search(words[mark], code)]
    return pytest.param(path, id=path.relative_to(ROOT).as_posix(), marks=marks)


def cases(*patterns):
    return [case(path) for pattern in patterns for path in sorted(ROOT.glob(pattern))]


@pytest.fixture(autouse=True)
def _no_windows_or_litter(tmp_path, monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", cases("README.md", "docs/**/*.md"))
def test_code_blocks_run_and_links_resolve(page):
    namespace = {"__name__": "__main__"}
    for block in code_of(page):
        exec(compile(block, str(page), "exec"), namespace)
    targets = re.findall(r"\]\(([\w./-]+\.(?:md|py|png))[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.slow
@pytest.mark.parametrize("script", cases("examples/*.py"))
def test_examples_run(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
