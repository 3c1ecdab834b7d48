"""Settings of the site. CONTRIBUTING.md says how to build it and how to add a page."""

import sys
from pathlib import Path

import feedline

DOCS = Path(__file__).parent
# The API reference asks tests/support what is public, so that it agrees with the API check.
sys.path[:0] = [str(DOCS / "_extensions"), str(DOCS.parent / "tests")]

project = "feedline"
version = release = feedline.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "site_pages",
]
# Generated Markdown has a suffix of its own, so that tools do not take it for a page to check.
source_suffix = {".md": "markdown", ".myst": "markdown", ".rst": "restructuredtext"}
exclude_patterns = ["README.md"]  # It becomes index.myst.
nitpicky = True
# The site links to no other project's reference, since that would need the network.
nitpick_ignore_regex = [("py:.*", r"(?!feedline\.).*")]
smartquotes_action = "D"  # Dashes only: curly quotes would spoil a value that a reader copies.
highlight_language = "none"

myst_heading_anchors = 6
myst_enable_extensions = ["html_image"]

default_role = "literal"
autodoc_mock_imports = ["torch"]
autodoc_typehints = "none"
autosummary_generate = False
napoleon_numpy_docstring = False
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
maximum_signature_line_length = 88
python_display_short_literal_types = True
toc_object_entries_show_parents = "hide"
add_function_parentheses = False

html_theme = "furo"
html_title = f"feedline {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_favicon = "_static/icon.svg"
html_copy_source = False
html_show_copyright = False
html_domain_indices = False
html_theme_options = {"top_of_page_buttons": []}
copybutton_exclude = ".gp, .go"  # prompts and their output
