"""Build the manual with ``sphinx-build -W docs docs/_build``. This runs the vignettes."""

import os
import re
import shutil
import sys
from pathlib import Path

import jupytext
from sphinx import addnodes

DOCS = Path(__file__).parent
ROOT = DOCS.parent

# Both Sphinx and the vignettes' kernels must import this checkout.
sys.path.insert(0, str(ROOT))
os.environ["PYTHONPATH"] = str(ROOT)

from mcmcdag import __version__  # noqa: E402

project = "mcmcdag"
release = __version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "jupyter_execute"]
myst_heading_anchors = 3
smartquotes_action = "D"  # Dashes only: quotation marks in docstrings are code.

html_theme = "furo"
html_title = f"mcmcdag {release}"
html_show_copyright = False
html_show_sourcelink = False
html_css_files = ["site.css"]
html_static_path = ["site.css"]

default_role = "py:obj"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {
    "members": True,
    "inherited-members": "object, tuple, BaseException",
    # What only other modules of the package call.
    "exclude-members": "dag_of, draw, fingerprint, from_dict, from_jkl, "
    "from_positions, from_stored, index, linear_gaussian, log_density, log_weights, moments, "
    "numeric_density, predictors, rows_of, seen_edges, term, to_dict, to_stored, with_parameters",
}
napoleon_google_docstring = False
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_show_tb = True  # A failure is a warning with its traceback, which -W makes fatal.
nb_execution_timeout = 900
nb_output_stderr = "remove"  # Progress bars, and the notice of compilation.
nb_merge_streams = True


def copy_vignettes(app):
    """Write each vignette as a notebook inside the manual, since Sphinx reads nothing outside."""
    folder = DOCS / "vignettes"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for script in (ROOT / "vignettes").glob("*.py"):
        notebook = jupytext.read(script, fmt="py:percent")
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        notebook.metadata.language_info = {"name": "python"}
        jupytext.write(notebook, folder / f"{script.stem}.ipynb")


def adapt_links(app, page, source):
    """Turn links written for a git host into the site's, and the index's into its sidebar."""
    text = re.sub(r"\]\(\.\./(vignettes/\w+)\.py\)", r"](\1.ipynb)", source[0])
    text = text.replace("](../docs/", "](../")
    if page == "index":
        for section in text.split("\n## ")[1:]:
            caption = section.partition("\n")[0]
            pages = "\n".join(re.findall(r"^\| \[.+?\]\((.+?)\.\w+\)", section, re.MULTILINE))
            text += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"
    source[0] = text


def join_attributes(app, what, name, obj, options, lines):
    """Keep ``a, b : type`` under Attributes whole, where Sphinx would read ``a,`` as the type."""
    field = re.compile(r"^:(ivar|vartype) [^:]+:")
    lines[:] = [field.sub(lambda found: found[0].replace(", ", "/"), line) for line in lines]


def drop_private_paths(app, doctree):
    """Show a result's class by its name alone, since its module is not public."""
    for prefix in list(doctree.findall(addnodes.desc_addname)):
        if prefix.astext() not in ("mcmcdag.", "mcmcdag.plots.", "mcmcdag.datasets."):
            prefix.parent.remove(prefix)


def remove_notebooks(app, exception):
    """Leave nothing behind but the site."""
    for name in ("vignettes", "jupyter_execute"):
        shutil.rmtree(DOCS / name, ignore_errors=True)


def setup(app):
    """Register the steps above."""
    app.connect("builder-inited", copy_vignettes)
    app.connect("source-read", adapt_links)
    app.connect("autodoc-process-docstring", join_attributes)
    app.connect("doctree-read", drop_private_paths)
    app.connect("build-finished", remove_notebooks)
