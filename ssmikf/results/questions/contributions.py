"""The `baseline` and `totals` of `get_components`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...data.conventions import Conventions
from ...posterior.marginal import quantile
from ...posterior.responses import Response
from ...problem.explicit.latent import Latent
from ...problem.explicit.regressors import Rows, dense
from ...terms.specification import choice
from ...terms.timed import Trend


def read_baseline(baseline: Any, names: list[str], conventions: Conventions) -> dict[str, float]:
    """Return the level that each of some inputs is counted from."""
    if baseline is None:
        return {}
    named = isinstance(baseline, Mapping | pd.Series)
    given = dict(baseline) if named else dict.fromkeys(conventions.sources(names), baseline)
    if not all(isinstance(level, int | float | np.number) and np.isfinite(level) for level in given.values()):
        raise ValueError(f"baseline must be a finite number, or a dict of them by input, not {baseline!r}")
    levels = conventions.by_level(given)
    for name in given.keys() & conventions.curves.keys():  # the model's inputs are functions of the user's
        levels |= conventions.curves[name].series(given[name])
    return {choice(name, names, "an input in baseline"): float(level) for name, level in levels.items()}


def further_variance(response: Response, name: str) -> float:
    """Return what the alternatives add to the variance of a gain, as its 95% band shows that."""
    if response.integrates:
        raise ValueError(f"the output integrates {name!r}, so a constant level of it has no finite contribution")
    gain = response.gain()
    _, sd, lower, upper = gain.band(0.05)[:, 0]
    # Rare slow tails make the sd far larger than the band, but it has to serve where that is open.
    sd = (upper - lower) / (2 * quantile(0.05)) if np.isfinite(upper - lower) else sd
    return max(sd**2 - gain.members[0].sd.item() ** 2, 0.0) if gain.members else np.inf


def counted_from(parts: dict[str, Rows], problem: Latent, baseline: dict[str, float], level: str) -> dict[str, Rows]:
    """Return the rows of an explicit problem's parts, once a constant has moved from the level to each input."""
    regressors = problem.regressors
    level = next((term.name for term in regressors.terms if isinstance(term, Trend)), level)
    parts = dict(parts)
    for name, value in baseline.items():
        where = regressors.places[name][0]
        shift = np.zeros(len(regressors.scales))
        shift[where] = (regressors.centres[where] - value) / regressors.scales[where]
        own = parts[name]
        rest = parts.get(level, Rows(0 * own.matrix, own.positions, {}, {}))
        parts[name] = own._replace(matrix=dense(own.matrix) + shift)
        parts[level] = rest._replace(matrix=dense(rest.matrix) - shift)
    return parts


def refuse_totals(totals: Any) -> None:
    """Refuse them for an explicit problem."""
    if totals is not None:
        raise ValueError("totals need a FIR without a family: log rates do not add up, and other rows have no periods")


def summing(totals: Any, positions: Any, labels: pd.Index, length: int) -> tuple[Any, pd.Index]:
    """Return the matrix that sums a record's positions over periods, and their labels. None keeps each row."""
    if totals is None:
        keys = labels
    elif isinstance(totals, str) and totals == "all":
        keys = pd.Index(["all"]).repeat(len(labels))
    elif isinstance(totals, int | np.integer) and totals > 0:
        keys = labels[np.arange(len(labels)) // totals * totals]
    elif isinstance(totals, str) and isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex):
        times = labels.to_timestamp() if isinstance(labels, pd.PeriodIndex) else labels.tz_localize(None)
        try:
            keys = times.to_period(totals)
        except (ValueError, AttributeError):
            keys = None
        if keys is None or keys.freq.n != 1:
            raise ValueError(f"totals must be one period of the calendar, such as 'Y', 'Q', 'M' or 'W', not {totals!r}")
    else:
        raise ValueError(f"totals must be 'all', a number of rows, or for dates a period such as 'Y', not {totals!r}")
    codes, periods = (np.arange(len(keys)), keys) if totals is None else keys.factorize()
    matrix = sparse.csr_array((np.ones(len(codes)), (codes, positions)), shape=(len(periods), length))
    return matrix, periods.rename("time" if totals is None else "period")
