"""Sphinx's settings for the manual: ``sphinx-build docs build/site``."""

import inspect
import re
from pkgutil import resolve_name

import cvx_trimdre

project = "cvx-trimdre"
release = cvx_trimdre.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]

html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
toc_object_entries = False

default_role = "code"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
numpydoc_show_class_members = False

#: A heading that is one name in code type. The pages have no directives, so a git host shows them.
NAME = re.compile(r"^## `([\w.]+)`$", re.MULTILINE)
#: What estimators inherit from these is described by scikit-learn and by Python.
FOREIGN = "BaseEstimator, BaseException, Sequence, tuple"
#: scikit-learn's routing, and members that only the package's own modules call.
HIDDEN = """
    get_metadata_routing set_fit_request set_output set_score_request settings from_record
    centred stream shares per_row check_columns encode one_hot for_estimate alternatives
    document section fits block times transposed_times mean_squares scatter view_rows shifted
    entry_bound rough filled
"""


def with_docstring(heading):
    name = f"cvx_trimdre.{heading[1]}"
    directive = f".. autofunction:: {name}"
    if inspect.isclass(resolve_name(name)):
        hidden = ", ".join(HIDDEN.split() + ["columns"] * name.endswith("QuadraticFeatures"))
        options = ":members:", f":inherited-members: {FOREIGN}", f":exclude-members: {hidden}"
        directive = "\n   ".join([f".. autoclass:: {name}", *options])
    return f"{heading[0]}\n\n```{{eval-rst}}\n{directive}\n```\n\n**Example**"


def add_docstrings(app, page, source):
    if page.startswith("reference/") and page != "reference/command-line":
        source[0] = NAME.sub(with_docstring, source[0])


def link_changelog(app, path, page, source):
    """The README links to the file, for a git host. The site has a page that includes it."""
    source[0] = source[0].replace("(CHANGELOG.md)", "(docs/changelog.md)")


def setup(app):
    app.connect("include-read", link_changelog)
    app.connect("source-read", add_docstrings)
