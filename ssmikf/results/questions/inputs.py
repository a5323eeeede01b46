"""Which inputs a fit can test, and at which lags."""

from typing import Any

import numpy as np

from ...posterior.inference.regression import Regression
from ...posterior.inference.sandwich import Sandwich
from ...posterior.inference.significance import InputTest, Significance, combined
from ...terms.distributed import Lags
from ...terms.specification import MAX_LAGS, choice

DECISIVE = 1e-9  # a p-value after which the rest of a long record is not read
_FIRST_ROWS = 2**12


def tests_of(estimate: Any) -> dict[str, InputTest]:
    """Test every lagged input. A window that was chosen from the data would bias the test, so it is not used."""
    problem = estimate.problem
    if hasattr(estimate, "request"):
        lags = {name: each or range(MAX_LAGS) for name, each in estimate.request.lags.items()} | problem.spec.listed
    else:
        lags = {term.name: term.lags for term in problem.regressors.terms if isinstance(term, Lags)}
    if not lags or _forgets(problem):
        return {}
    curves = problem.records[0].conventions.curves if hasattr(problem, "records") else {}
    spent = {name: len(curve.knots) - 1 for name, curve in curves.items()}
    sandwich = estimate.sandwich or Sandwich()
    most = _FIRST_ROWS if sandwich.groups is None else len(sandwich.groups)
    tests = dict.fromkeys(lags, InputTest(np.nan, np.nan))
    while names := [name for name, found in tests.items() if not found.pvalue < DECISIVE]:
        test = Significance(Regression.of(estimate.posterior, most), lags, sandwich, estimate.free)
        tests |= {name: test(name, spent.get(name, 1)) for name in names}
        if len(test.table) >= problem.design.dof + problem.design.flat:
            break
        most *= 8
    return tests


def _forgets(problem: Any) -> bool:
    return getattr(problem.design, "discounts", None) is not None


def named_test(estimate: Any, name: str) -> InputTest:
    """Return one input's test. That of a categorical input combines those of its levels."""
    if _forgets(estimate.problem):
        raise ValueError("test_input needs rows that count in full, and these results forget")
    tests = estimate.tests
    if not tests:
        raise ValueError("the model has no lagged input")
    records = getattr(estimate.problem, "records", None)
    names = records[0].conventions.by_level({name: None}) if records else [name]
    statistics, pvalues = np.transpose([tests[choice(each, tests, "the input")] for each in names])
    if np.isnan(pvalues).any():
        raise ValueError(f"the rest of the model leaves too few rows to test {name!r}")
    pvalue = combined(pvalues, np.ones(len(names))) if len(names) > 1 else pvalues[0]
    return InputTest(float(statistics.max()), float(pvalue))
