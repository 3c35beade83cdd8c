import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import cvx_trimdre
from cvx_trimdre.cli import main

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in PAGES[p]], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    examples, names = re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL), {}
    assert examples
    for example in examples:
        exec(compile(example, page.name, "exec"), names)
    for command in re.findall(r"^cvx-trimdre (.*)", PAGES[page], re.MULTILINE):
        assert main(shlex.split(command)) == 0
    plt.close("all")


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page, text in PAGES.items():
        for target in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
        assert page.name == "README.md" or f"docs/{page.name}" in PAGES[ROOT / "README.md"]


def test_the_manual_has_every_public_name():
    page = "".join(text for path, text in PAGES.items() if path.parent.name == "docs")
    assert [name for name in cvx_trimdre.__all__ if not re.search(rf"`{name}[`(]", page)] == []
