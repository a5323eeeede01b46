import doctest
import importlib
import re
import runpy
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ssmikf
from ssmikf.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("ssmikf/**/*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda page: page.name)
def test_the_code_and_commands_in_the_docs_run(page, capsys):
    names = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(code, names)
        for line in re.findall(r"^ssmikf (.*)", code, re.MULTILINE) if language == "sh" else ():
            assert main(shlex.split(line)) == 0
    assert capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "printed"),
    [("okun", "gain of gdp_growth"), ("servo", "closed loop"), ("echo", "error"), ("midas", "2024Q4")],
)
def test_the_examples_run(name, printed, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert printed in capsys.readouterr().out


@pytest.mark.parametrize("module", MODULES)
def test_the_examples_in_docstrings_give_what_they_show(module):
    # They get the imports that docs/reference.md lists, and nothing from their own module.
    names = {name: getattr(home, name) for home in (ssmikf, ssmikf.kernels, ssmikf.terms) for name in home.__all__}
    names |= {"np": np, "pd": pd, "xr": xr, "ssmikf": ssmikf}
    failed, attempted = doctest.testmod(importlib.import_module(module), globs=names)
    assert attempted and not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
