"""The code in the README, the manual and the examples runs."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]


def cases(*patterns):
    paths = [path for pattern in patterns for path in sorted(ROOT.glob(pattern))]
    return [
        pytest.param(p, id=p.name, marks=[pytest.mark.pymc] * ("pymc" in p.read_text("utf-8")))
        for p in paths
    ]


@pytest.fixture(autouse=True)
def _no_windows_or_litter(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", cases("README.md", "docs/*.md"))
def test_code_blocks_run_and_links_resolve(page):
    text = page.read_text("utf-8")
    namespace = {"__name__": "__main__"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, str(page), "exec"), namespace)
    targets = re.findall(r"\]\(([\w./-]+\.(?:md|py|png))[)#]", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("script", cases("examples/*.py"))
def test_examples_run(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
