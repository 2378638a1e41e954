"""Sphinx's settings for `make docs`. The source folder is the repository, so links work in the site and in a clone."""

import re
from importlib.metadata import version as installed_version

project = "optloom"
release = installed_version(project)
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
exclude_patterns = [".*", "build", "runs"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxcontrib.programoutput"]

myst_heading_anchors = 3
default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
toc_object_entries_show_parents = "hide"
napoleon_use_param = False
_LISTS = "Attributes, Columns, Engine fields, Features, Formats, Groups, Kinds, Roles, Settings, Tables, Traits"
napoleon_custom_sections = [(name, "params_style") for name in _LISTS.split(", ")]

html_theme = "furo"
html_title = f"{project} {release}"
html_copy_source = html_show_copyright = False


def add_navigation(app, page, source):
    """Each row of the README's table of pages becomes a group in the sidebar, so the pages are listed once."""
    if page == root_doc:
        manual = source[0].partition("## Manual")[2]
        for caption, links in re.findall(r"^\| (.+?) \| (\[.+) \|$", manual, re.MULTILINE):
            entries = "\n".join(f"{title} <{path}>" for title, path in re.findall(r"\[(.+?)\]\((.+?)\)", links))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"


def setup(app):
    app.connect("source-read", add_navigation)
