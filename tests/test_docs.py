"""The manual's examples run, and print what it shows.

A ``text`` block shows what the ``python`` or ``sh`` block before it prints, and ``...`` stands for
anything. ``pytest tests/test_docs.py --refresh-outputs`` rewrites those that are out of date.
"""

import doctest
import inspect
import re
import shlex
from pathlib import Path
from pkgutil import resolve_name

import matplotlib.pyplot as plt
import pytest

import cvx_trimdre
from cvx_trimdre.cli import main

ROOT = Path(__file__).parent.parent
PATHS = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = {path: path.read_text("utf-8") for path in PATHS}
MODULES = ("datasets", "inference", "plots", "testing")
BLOCK = re.compile(r"^```(?P<language>\w+)\n(?P<body>.*?)^```", re.DOTALL | re.MULTILINE)


def run(block, names, page):
    if block["language"] == "python":
        for framework in re.findall(r"^import (jax|torch)\b", block["body"], re.MULTILINE):
            pytest.importorskip(framework)
        exec(compile(block["body"], page.name, "exec"), names)
    elif block["language"] == "sh":
        for command in re.findall(r"^cvx-trimdre (.*)", block["body"], re.MULTILINE):
            assert main(shlex.split(command)) == 0


def shows(shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, printed, flags)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in PAGES[p]], ids=lambda p: p.stem
)
def test_examples_print_what_is_shown(page, tmp_path, monkeypatch, capsys, pytestconfig):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names, printed = {}, ""

    def brought_up_to_date(block):
        nonlocal printed
        if block["language"] != "text":
            run(block, names, page)
            printed = capsys.readouterr().out
        elif not shows(block["body"], printed):
            return f"```text\n{printed}```"
        return block[0]

    current = BLOCK.sub(brought_up_to_date, PAGES[page])
    plt.close("all")
    if pytestconfig.getoption("--refresh-outputs"):
        page.write_text(current, "utf-8")
    else:
        assert current == PAGES[page], "if the new output is right, pass --refresh-outputs"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("notebooks/*.ipynb")]:
        for target in re.findall(
            r"\]\((?!http)([\w./-]+\.(?:md|png|ipynb))", page.read_text("utf-8")
        ):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    pages = [x.relative_to(ROOT).as_posix() for x in PATHS[1:] if "{include}" not in PAGES[x]]
    assert [x for x in pages if x not in PAGES[PATHS[0]]] == []


def public_names():
    own = [name for name in cvx_trimdre.__all__ if name not in MODULES]
    yield from own
    for name in MODULES:
        exported = resolve_name(f"cvx_trimdre.{name}").__all__
        yield from (f"{name}.{x}" for x in exported if x not in own)


@pytest.mark.parametrize("name", list(public_names()))
def test_a_public_name_has_its_parameters_result_and_an_example(name):
    reference = "".join(text for path, text in PAGES.items() if path.parent.name == "reference")
    assert f"## `{name}`\n\n```python" in reference
    value = resolve_name(f"cvx_trimdre.{name}")
    text = inspect.getdoc(value)
    if inspect.isfunction(value):
        assert "Returns\n---" in text or inspect.signature(value).return_annotation == "None"
    if inspect.isfunction(value) or "Attributes\n---" not in text or "Parameters\n---" in text:
        parameters = inspect.signature(value if inspect.isfunction(value) else value.__init__)
        names = set(parameters.parameters) - {"self", "args", "kwargs"}
        assert [x for x in sorted(names) if not re.search(rf"\b{x}\b", text)] == []
