"""The manual's examples run, and print what it shows.

A ``text`` block shows what the ``python`` or ``sh`` block before it prints, and ``...`` stands for
anything. ``pytest tests/test_docs.py --refresh-outputs`` rewrites those that are out of date.
"""

import doctest
import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import cvx_trimdre
from cvx_trimdre.cli import main

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
BLOCK = re.compile(r"^```(?P<language>\w+)\n(?P<body>.*?)^```", re.DOTALL | re.MULTILINE)


def run(block, names, page):
    if block["language"] == "python":
        for framework in re.findall(r"^import (jax|torch)\b", block["body"], re.MULTILINE):
            pytest.importorskip(framework)
        exec(compile(block["body"], page.name, "exec"), names)
    else:
        for command in re.findall(r"^cvx-trimdre (.*)", block["body"], re.MULTILINE):
            assert main(shlex.split(command)) == 0


def shows(shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, printed, flags)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in PAGES[p]], ids=lambda p: p.name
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
    for page, text in PAGES.items():
        for target in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
        assert page.name == "README.md" or f"docs/{page.name}" in PAGES[ROOT / "README.md"]


def test_the_manual_has_every_public_name():
    page = "".join(text for path, text in PAGES.items() if path.parent.name == "docs")
    assert [name for name in cvx_trimdre.__all__ if not re.search(rf"`{name}[`(]", page)] == []
