"""Findings and plots as one HTML page, which loads nothing else."""

from __future__ import annotations

import warnings
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from html import escape
from io import BytesIO
from typing import Any, NamedTuple

from .documents import Document, as_html
from .names import SampleNames, named

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 52rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2rem; border-bottom: 1px solid #ccc }
p { white-space: pre-line; overflow-wrap: anywhere }
table { display: block; overflow-x: auto; margin: 1.2rem 0; border-collapse: collapse;
        font-variant-numeric: tabular-nums }
th, td { padding: 0.2rem 0.7rem; text-align: right; border-bottom: 1px solid #e4e4e4 }
th { border-color: #888 }
th, td:last-child { white-space: nowrap }
th:first-child, td:first-child { padding-left: 0 }
figure { margin: 1.5rem 0 }
img { max-width: 100% }
figcaption, footer { color: #555; font-size: 0.9rem }
footer { margin-top: 3rem }
footer code { display: block; margin-top: 0.3rem; overflow-wrap: anywhere }
"""
#: The browser may run no script and fetch nothing, whatever a table's names are.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
#: In inches: a plot's width, its height without rows, and that of each labelled row.
WIDTH, MARGIN, ROW = 7.5, 1.1, 0.27


class Plot(NamedTuple):
    """A function that draws on the axes it is given, and how many rows of labels it needs."""

    caption: str
    draw: Callable[[Any], object]
    rows: int


class Section(NamedTuple):
    """A result's part of a page. With `names`, the page calls the samples by those."""

    heading: str
    document: Document
    plots: Sequence[Plot]
    names: SampleNames | None = None


def as_page(
    title: str, inputs: Document, sections: Iterable[Section], footer: str, command: str
) -> bytes:
    """Return the page, with all text escaped."""
    lines = [
        "<!DOCTYPE html>",
        '<html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title><style>{STYLE}</style></head><body>",
        f"<h1>{escape(title)}</h1>",
        as_html(inputs),
    ]
    for section in sections:
        lines.append(f"<h2>{escape(named(section.heading, section.names))}</h2>")
        lines.append(as_html(section.document, section.names))
        lines += [_figure(plot, section.names) for plot in section.plots]
    lines.append(f"<footer>{escape(footer)} <code>{escape(command)}</code></footer>")
    lines.append("</body></html>\n")
    return "\n".join(lines).encode(errors="backslashreplace")


def _figure(plot: Plot, names: SampleNames | None) -> str:
    """Draw a plot as an SVG image. Its labels stay text, for the browser's fonts to show."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.legend import Legend

    image, height = BytesIO(), MARGIN + ROW * plot.rows
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((WIDTH, height), layout="constrained")
        plot.draw(ax := figure.subplots())
        legends = figure.findobj(Legend)
        for label in [ax.xaxis.label, *(text for x in legends for text in x.get_texts())]:
            label.set_text(named(label.get_text(), names))
        figure.savefig(image, format="svg", metadata={"Date": None})
    source, caption = b64encode(image.getvalue()).decode(), escape(named(plot.caption, names))
    return (
        f'<figure><img src="data:image/svg+xml;base64,{source}" alt="{caption}">'
        f"<figcaption>{caption}</figcaption></figure>"
    )
