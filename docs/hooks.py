"""MkDocs hooks: the README as the home page, the examples as pages, and formulas as MathML."""

import re
from pathlib import Path

from latex2mathml.converter import convert
from markdown import Extension
from markdown.preprocessors import Preprocessor
from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).parents[1]
FORMULAS = {
    "inline": re.compile(r":math:`([^`]+)`"),
    "block": re.compile(r"^\.\. math::\s*(.+?)(?=\n\n|\Z)", re.DOTALL | re.MULTILINE),
}


class Formulas(Preprocessor):
    """Turns numpydoc's LaTeX into MathML, which browsers draw with no script."""

    def run(self, lines):
        text = "\n".join(lines)
        for display, pattern in FORMULAS.items():
            text = pattern.sub(lambda match, display=display: self.store(match[1], display), text)
        return text.split("\n")

    def store(self, latex, display):
        return self.md.htmlStash.store(convert(latex, display=display))


class FormulaExtension(Extension):
    def extendMarkdown(self, md):
        md.preprocessors.register(Formulas(md), "formulas", 10)  # after code blocks are set aside


def on_config(config):
    config.markdown_extensions.append(FormulaExtension())


def on_files(files, config):
    readme = (ROOT / "README.md").read_text("utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    for script in sorted(ROOT.glob("examples/*.py")):
        name = f"examples/{script.name}"
        page = f"# {name}\n\n```python\n{script.read_text('utf-8')}```\n"
        unlisted = InclusionLevel.NOT_IN_NAV
        files.append(File.generated(config, f"{name}.md", content=page, inclusion=unlisted))


def on_page_markdown(markdown, **_):
    return re.sub(r"\]\((?:\.\./)?(examples/\w+\.py)\)", r"](\1.md)", markdown)
