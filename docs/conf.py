"""Sphinx's settings for the manual as a site. Its source folder is the repository's root."""

import re
import shutil
from pathlib import Path

from sphinx.application import Sphinx

project = html_title = "spikeloop"
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md"]
# Sphinx would otherwise walk these large folders.
exclude_patterns = [".*", "runs", "web"]

extensions = ["myst_parser"]
myst_heading_anchors = 6
highlight_language = "none"
# Smart quotes would turn the two hyphens of a flag into a dash.
smartquotes = False

html_theme = "furo"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = html_use_index = False


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    """The navigation is the tables of docs/README.md, so Sphinx warns of a page that they leave out."""
    if page != root_doc:
        return
    contents = Path(__file__).with_name("README.md").read_text(encoding="utf-8")
    source[0] += "\n```{toctree}\n:hidden:\nContents <docs/README>\n```\n"
    for group, table in re.findall(r"^## (.+)\n+((?:\|.*\n)+)", contents, re.M):
        rows = re.findall(r"^\| \[(.+?)\]\((.+?)\.md\)", table, re.M)
        if entries := "\n".join(f"{title} <docs/{name}>" for title, name in rows):
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {group}\n{entries}\n```\n"


def add_index(app: Sphinx, error: Exception | None) -> None:
    """A web server looks for index.html."""
    if not error:
        shutil.copyfile(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
    app.connect("build-finished", add_index)
