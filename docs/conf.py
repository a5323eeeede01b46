"""Sphinx settings. From the repository's root: sphinx-build -W -c docs . build/site"""

import inspect
import re
import shutil
from functools import partial

from sphinx.util.inspect import stringify_signature

project = "ssmikf"
author = "the ssmikf authors"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

# The source folder is the repository's root, so that links between pages work there and on the site.
root_doc = "README"
include_patterns = ["README.md", "CONTRIBUTING.md", "docs/**"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 4
myst_enable_extensions = ["dollarmath"]
highlight_language = "none"
default_role = "py:obj"

autodoc_default_options = {"members": True}
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
add_module_names = False
toc_object_entries_show_parents = "hide"
napoleon_use_ivar = True
napoleon_use_rtype = False

html_theme = "furo"
html_title = project
html_show_copyright = False
html_copy_source = False

CONTENTS = """
```{{toctree}}
:hidden:
:glob:
:caption: {}
{}
```
"""


def add_contents(app, name, source):
    """List the pages in the order of the README's table, and then any that it lacks."""
    if name == root_doc:
        listed = re.findall(r"^\|.*?\]\(([\w/]+)\.md\)", source[0], re.MULTILINE)
        others = sorted(page for page in app.env.found_docs if page.startswith("docs/") and "reference/" not in page)
        source[0] += CONTENTS.format("Manual", "\n".join(dict.fromkeys(listed + others)))
        source[0] += CONTENTS.format("Reference", "docs/reference/*")


def skip_member(app, what, name, member, skip, options):
    """Leave out what statsmodels and scikit-learn document themselves, and members that only refuse."""
    function = getattr(member, "fget", None) or getattr(member, "func", None) or member
    home = getattr(function, "__module__", None) or ""
    internal = what == "class" and home.startswith("ssmikf.terms")  # only the models call a term's methods
    return (
        skip or internal or not home.startswith(project) or (inspect.getdoc(member) or "").startswith("Not available")
    )


def show_init(app, what, name, member, options, signature, returns):
    """Show the arguments of `__init__` for a model whose `__new__` only picks its class."""
    if what == "class" and "__new__" in vars(member) and "__init__" in vars(member):
        arguments = stringify_signature(inspect.signature(partial(member.__init__, None)), show_annotation=False)
        return arguments.removesuffix(" -> None"), None


def copy_front_page(app, error):
    if error is None and app.builder.name == "html":
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("autodoc-skip-member", skip_member)
    app.connect("autodoc-process-signature", show_init)
    app.connect("build-finished", copy_front_page)
