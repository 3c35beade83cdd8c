"""Redraw the manual's figures, from the examples in its pages.

python benchmarks/figures.py
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"

if __name__ == "__main__":
    for guide, name in (
        ("solving", "trimming"),
        ("weighting", "shape"),
        ("weighting", "screening"),
    ):
        page = (DOCS / "guides" / f"{guide}.md").read_text("utf-8")
        before_the_figure = page[: page.index(f"/{name}.png)")]
        exec("".join(re.findall(r"```python\n(.*?)```", before_the_figure, re.DOTALL)), {})
        plt.savefig(DOCS / "images" / f"{name}.png", dpi=90)
