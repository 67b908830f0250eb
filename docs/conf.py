"""Sphinx's settings. The site needs no network, to build or to read."""

from docutils.nodes import Element
from sphinx.addnodes import desc_signature, pending_xref
from sphinx.application import Sphinx

import railkern

project, release = "railkern", railkern.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", f"railkern {release}"
html_theme_options = {"light_css_variables": {"code-font-size": "73%"}}  # fits 100 columns
html_show_copyright = html_copy_source = False

nitpicky = True
myst_heading_anchors = 3  # as GitHub makes them, so that a link works in both places
smartquotes = False  # it would turn an option's two hyphens into a dash

autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
napoleon_attr_annotations = napoleon_numpy_docstring = False
python_use_unqualified_type_names = True
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"


def is_in_signature(node: Element | None) -> bool:
    return node is not None and (isinstance(node, desc_signature) or is_in_signature(node.parent))


def allow_short_names(app: Sphinx, page: Element) -> None:
    """A docstring names a class as its module imports it, wherever the reference lists it."""
    for node in page.findall(pending_xref):
        if node.get("refdomain") == "py" and not is_in_signature(node):
            node["refspecific"] = True


def excuse_annotation(app: Sphinx, domain: object, node: Element) -> bool | None:
    """A type in a signature may be another library's, or private. Only written links must hold."""
    return is_in_signature(node) or None


def give_no_type(
    app: Sphinx, what: str, name: str, member: object, options: object, lines: list[str]
) -> None:
    """Napoleon would take whatever comes before a colon in a property's summary for its type."""
    if what == "property" and lines:
        lines[0] = f": {lines[0]}"


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", allow_short_names)
    app.connect("warn-missing-reference", excuse_annotation)
    app.connect("autodoc-process-docstring", give_no_type, priority=100)
