"""The `cov_type` and `cov_kwds` of `fit`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...kalman.compiled import Array
from ...posterior.inference.regression import Regression
from ...posterior.inference.sandwich import Sandwich
from ...problem.explicit.regressors import RECORD
from ...terms.specification import choice, whole_number

_KEYWORDS = {"approx": (), "HAC": ("maxlags", "use_correction"), "cluster": ("groups", "use_correction")}


def read_sandwich(results: Any, cov_type: str, cov_kwds: Mapping[str, Any] | None) -> Sandwich | None:
    """Return what the arguments ask for, with statsmodels' defaults. None stands for the model's own bands."""
    given = dict(cov_kwds or {})
    allowed = _KEYWORDS[choice({"hac": "HAC", "nonrobust": "approx"}.get(cov_type, cov_type), _KEYWORDS, "cov_type")]
    if stray := [key for key in given if key not in allowed]:
        raise ValueError(f"cov_type={cov_type!r} takes the cov_kwds {list(allowed)}, not {stray[0]!r}")
    if not allowed:
        return None
    if type(results.model).__name__ == "Smoother":
        raise ValueError("cov_type corrects the bands of coefficients, and a Smoother's curve is a process")
    regression = Regression.of(results.estimate.posterior)
    rows = len(regression.residual)
    if "groups" in allowed:
        groups = _groups(results, regression, given.get("groups"))
        return Sandwich(0, groups, bool(given.get("use_correction", True)))
    maxlags = given.get("maxlags")
    maxlags = int(4 * (rows / 100) ** (2 / 9)) if maxlags is None else maxlags
    return Sandwich(whole_number(maxlags, "maxlags", 0, rows - 1), None, bool(given.get("use_correction", False)))


def _groups(results: Any, regression: Any, groups: Any) -> Array:
    """Return the number of each used row's group."""
    problem = regression.problem
    if len(getattr(problem, "records", ())) > 1:
        if groups is not None:
            raise ValueError("with several records each is a cluster, so give no groups")
        if problem.family:
            values = problem.frame.columns[RECORD][problem.used]
        else:
            values = problem.design.starts.searchsorted(problem.design.rows, "right")
    elif groups is None and hasattr(results.model, "panel"):
        values = problem.frame.columns[RECORD][problem.used[regression.order]]
    elif groups is None:
        raise ValueError("cov_type='cluster' needs cov_kwds={'groups': ...}, with a label for each row")
    elif hasattr(results, "setup"):
        record = results.setup.record
        given = np.arange(len(record)) if record.given is None else record.given
        kept, labels = record.reported(given)
        values = _matched(groups, labels, record.timeline is not None)[given[kept].searchsorted(results.setup.rows)]
    else:
        values = _matched(groups, problem.frame.labels, problem.frame.labelled)[problem.used[regression.order]]
    codes, levels = pd.factorize(values)
    if (codes < 0).any():
        raise ValueError("groups has no label for some of the rows that are used")
    if len(levels) < 2:
        raise ValueError("cov_type='cluster' needs at least two groups")
    return codes


def _matched(groups: Any, labels: pd.Index, labelled: bool) -> Array:
    if labelled and not isinstance(groups, pd.Series):
        raise ValueError("the rows have labels, so groups must be a Series with the same labels")
    if labelled and not groups.index.equals(labels):
        if not groups.index.is_unique:
            raise ValueError("the labels of groups repeat, so they must be those of the rows, in the same order")
        groups = groups.reindex(labels)
    if np.shape(groups) != (len(labels),):
        raise ValueError(f"groups must have one label for each of the {len(labels):,} rows")
    return np.asarray(groups)


def describe(sandwich: Sandwich | None) -> list[str]:
    """Return the summary's note."""
    if sandwich is None:
        return []
    if sandwich.groups is None:
        return [f"The bands are robust to heteroskedasticity and autocorrelation (HAC, {sandwich.maxlags} lags)."]
    return [f"The bands are robust to correlation within each of {sandwich.groups.max() + 1:,} clusters."]
