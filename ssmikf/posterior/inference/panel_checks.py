"""What the residuals of a panel say about its assumptions: score tests of regressors that the model leaves out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import linalg

from ...kalman.compiled import Array
from ...problem.explicit.panel import History
from ...problem.explicit.regressors import RECORD, dense
from ..checks import Finding
from ..linearity import bends, nonlinear, score_statistics
from ..responses import Response

_CHANCE = 1e-4
_FEWEST = 60  # rows
_MOST = 20_000
_LEADS = 3
_LAGS = 24  # of the filters that the bends of an input pass through


class PanelChecks:
    """Tests on the standard normal `errors` of the rows that a posterior used."""

    def __init__(self, posterior: Any, errors: Array) -> None:
        self.problem = problem = posterior.problem
        self.used = problem.used[:_MOST]
        self.errors = errors[:_MOST]
        self.units = problem.frame.columns[RECORD][self.used]
        self.times = np.asarray(problem.frame.times)[self.used].astype(int)
        self.roots = np.sqrt(posterior.engine.weights[:_MOST, None])
        self.sd = posterior.evaluation.scale**0.5 * problem.unit
        self.fitted = linalg.orth(self._within(dense(problem.rows.matrix[:_MOST])), 1e-8)

    def _within(self, columns: Array) -> Array:
        """Take out each unit's mean, and weigh the rows. What is unknown becomes zero."""
        known = ~np.isnan(columns)
        _, firsts, which = np.unique(self.units, return_index=True, return_inverse=True)
        means = np.add.reduceat(np.nan_to_num(columns), firsts) / np.maximum(np.add.reduceat(1 * known, firsts), 1)
        return np.nan_to_num(columns - means[which]) * self.roots

    def _test(self, columns: Array) -> tuple[float, float]:
        """Return the p-value and the statistic of some further regressors."""
        columns = self._within(columns)
        left = columns - self.fitted @ (self.fitted.T @ columns)
        new = np.linalg.norm(left, axis=0) > 1e-6 * np.linalg.norm(columns, axis=0)
        return score_statistics(left[:, new].T, self.errors) if new.any() else (1.0, 0.0)

    def findings(
        self, histories: Mapping[str, History], responses: Mapping[str, Response], asked: Mapping[str, Any], past: str
    ) -> list[Finding]:
        """Check each input. `asked` has its window, or None if that was chosen, and `past` is the model's `initial`."""
        found = []
        for name, response in responses.items():
            history = histories[name]
            found += _unsettled(name, response, history) if asked[name] is None else []
            if len(self.errors) >= _FEWEST:
                found += self._window(name, response.lags, history, past) if asked[name] else []
                found += self._feedback(name, response.lags, history) + self._linearity(name, response)
        return found

    def _window(self, name: str, lags: range, history: History, past: str) -> list[Finding]:
        if lags.stop < 1:
            return []
        later = history.windows(self.units, self.times, range(lags.stop, lags.stop + 16), past)
        chance = self._test(later.cumsum(axis=1)[:, [0, 3, 15]])[0]
        text = f"The window of {name} is too short: the response goes on after lag {lags[-1]} (p = {_shown(chance)})."
        return [Finding(name, "window", True, text + " Give more lags, or lags='auto'.")] * (chance < _CHANCE)

    def _feedback(self, name: str, lags: range, history: History) -> list[Finding]:
        """Wooldridge's test of strict exogeneity: later values of the input must not explain the output."""
        first = min(lags.start, 0)
        chance = self._test(history.windows(self.units, self.times, range(first - _LEADS, first), "nw"))[0]
        text = (
            f"There is feedback: {name} follows earlier disturbances of the output (p = {_shown(chance)}). "
            "The units' constants then bias the response, the more so the fewer rows each unit has."
        )
        # The bias goes as 1 / T for units of T rows, and the sd as 1 / sqrt(N T) for N units.
        grave = self.problem.count**2 > len(self.problem.used)
        return [Finding(name, "feedback", grave, text)] * (chance < _CHANCE)

    def _linearity(self, name: str, response: Response) -> list[Finding]:
        lags = range(max(response.lags.start, 0), response.lags.stop)[:_LAGS]
        if not lags:
            return []
        first = lags.start - response.lags.start
        windows = self.problem.frame.columns[name][self.used, first : first + len(lags)]
        if len(np.unique(windows[:, 0])) < 5 or (series := bends(windows.ravel())) is None:
            return []
        quick = np.array([0.3, 0.8]) ** np.arange(len(lags))[:, None]
        filters = np.column_stack([response.estimate(lags.stop)[lags.start :] / self.sd, quick])
        columns = series.reshape(len(series), *windows.shape) @ filters
        linear = float((self._within(columns[0, :, :1]) ** 2).sum())
        return nonlinear(
            name,
            *self._test(np.hstack(columns[1:])),
            linear,
            "Transform it, or fit long units by FIR.from_records with nonlinear=.",
        )


def _shown(chance: float) -> str:
    return f"{max(chance, 1e-300):.1g}"


def _unsettled(name: str, response: Response, history: History) -> list[Finding]:
    """Find whether the last quarter of the lags that are seen adds a twentieth to the sum, and is clear of zero."""
    seen = min(history.table.shape[1], response.lags.stop)
    late, sd = response.linear(lambda taps: taps[3 * seen // 4 : seen].sum(axis=0, keepdims=True))
    lasts = bool(abs(late) > max(4 * sd, 0.05 * np.abs(response.estimate(seen).cumsum()).max()))
    text = f"The response to {name} has not died away by lag {seen - 1}, so its gain rests on the prior."
    return [Finding(name, "unsettled", True, text)] * lasts
