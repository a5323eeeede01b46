import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_in_the_docs_runs(page, capsys):
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), {})
    assert capsys.readouterr().out


def test_the_main_example_prints_a_summary_and_bands(capsys):
    runpy.run_path(str(ROOT / "examples" / "okun.py"))
    printed = capsys.readouterr().out
    assert "gain of gdp_growth" in printed and "upper" in printed
