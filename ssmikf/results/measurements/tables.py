"""The summary of a measurement."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable
from statsmodels.iolib.tableformatting import fmt_2cols, fmt_params

from ...io.markup import TextSummary


def summarize(
    results: Any, title: str, facts: Mapping[str, Any], bands: Mapping[str, Any], notes: Iterable[str]
) -> Summary:
    """Return a table of facts, one of Datasets that each hold a single estimate, and notes."""
    summary = TextSummary()
    facts = {"Dep. Variable": results.model.endog_names, **facts, "Log Likelihood": f"{results.llf:.3f}"}
    stubs = [f"{name}:" for name in facts]
    summary.tables.append(SimpleTable([[str(each)] for each in facts.values()], None, stubs, title, txt_fmt=fmt_2cols))
    alpha = next(iter(bands.values())).alpha
    names = "estimate", "sd", "lower", "upper"
    cells = [[f"{np.ravel(band[name])[0]:.4g}" for name in names] for band in bands.values()]
    headers = ["coef", "std err", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    summary.tables.append(SimpleTable(cells, headers, list(bands), txt_fmt=fmt_params))
    summary.add_extra_txt([textwrap.fill(note, 78) for note in notes])
    return summary
