"""How many lags an input needs."""

import numpy as np

from ..data.record import Record
from ..kalman import covariance
from ..kalman.compiled import Array
from ..terms.specification import MAX_LAGS
from .echoes import Echoes
from .trials import Trial

_FIRST = 100  # lags, for each step between outputs
_SLOW, _ROOMY = 8, 150  # a response whose energy is centred past lag 8 gets 150, as room for a faint tail
_BEYOND, _AFFORDABLE = 3, 4e9  # the longest window in record lengths, and its cost in rows² times coefficients


def first_window(records: list[Record], initial: str = "auto") -> range:
    """Return the window that the search starts with."""
    record = max(records, key=len)
    spacing = min(len(record) / max(int(np.count_nonzero(~np.isnan(record.output))), 1), 20)
    return range(
        min(int(_FIRST * max(round(spacing / 2), 1)), max(len(record) // (3 if initial == "nw" else 2), 1)) + 1
    )


def longest_lag(trial: Trial, name: str) -> int:
    """Return the longest lag that the records can say something about."""
    problem = trial.problem
    rests = problem.pads[0][name] is not None and problem.spec.initial != "nw" and name not in problem.spec.integrated
    share = 0.95 if rests else 1 / 3 if problem.spec.initial == "nw" else 0.6
    return min(int(share * max(map(len, problem.records))), MAX_LAGS - 1)


def lingers(trial: Trial, name: str, share: float, clearness: float) -> bool:
    """Return whether the mean of the window's last quarter passes a share of the peak, and so many of its sd."""
    taps = trial.problem.taps(name)
    late, mean = taps[-(len(taps) // 4 + 1) :], trial.posterior.mean
    total = abs(mean[late].sum())
    if total <= share * len(late) * np.abs(mean[taps]).max():
        return False
    return bool(total > clearness * trial.posterior.total_variance(late).item() ** 0.5)


def outlasting_lag(trial: Trial, name: str) -> int:
    """Return the longest lag that a window may have. Past the records, the prior carries the response on."""
    problem, limit = trial.problem, longest_lag(trial, name)
    if problem.spec.initial == "nw" or name in problem.spec.integrated:
        return limit
    longest = min(_BEYOND * max(map(len, problem.records)), MAX_LAGS - 1)
    if trial.engine.name == "kalman":
        return longest
    affordable = _AFFORDABLE / len(problem.design.rows) ** 2 / len(problem.prior.blocks)
    return max(limit, int(min(longest, affordable)))


def _left(trial: Trial, name: str) -> float:
    """Return the prior's sd at the last lag, over its largest."""
    prior = trial.problem.prior
    variances = covariance.variances(next(c for c, b in zip(prior.chains(trial.z), prior.blocks) if b.input == name))
    return float((variances[-1] / variances.max()) ** 0.5)


def is_guess(trial: Trial, name: str) -> bool:
    """Return whether a window carries a response past the records that shows no sign of dying away."""
    return trial.spec.lags[name][-1] > longest_lag(trial, name) and _left(trial, name) > 0.5


def wanted_lag(trial: Trial, errors: Array | None, name: str, limit: int) -> int:
    """Return the last lag that the window should have. Drawn innovations, if given, are searched for echoes."""
    problem, last = trial.problem, trial.spec.lags[name][-1]
    if last >= limit:
        return last
    wanted = 0
    if errors is not None:
        echoes = Echoes(problem, errors, name)
        # Look close by first: a model that is wrong in other ways leaves faint echoes at every lag.
        wanted = int(1.5 * (echoes.reach(min(4 * last, limit)) or echoes.reach(limit, faintest=1e-12)))
        if wanted > 4 * last:
            wanted = max(wanted, int(1.5 * echoes.reach(limit, faintest=1e-30)))
    mean, sd = trial.taps(name)
    left, late = _left(trial, name), slice(-(len(mean) // 4 + 1), None)
    if np.abs(mean / sd).max() > 3 and left > (0.01 if errors is not None else 0.03):
        if left < 0.3:  # the prior is decaying, and has not finished
            wanted = max(wanted, int(last * max(np.log(0.002) / np.log(left), 1.5)))
        elif np.mean((mean / sd)[late] ** 2) > 2 or lingers(trial, name, 0, 2.5):
            wanted = max(wanted, 4 * last)
    since = np.arange(len(mean)) - trial.spec.delays.get(name, 0)
    if errors is None and not problem.crowded and last < _ROOMY and since @ mean**2 > _SLOW * mean @ mean:
        wanted = max(wanted, _ROOMY)
    return min(max(wanted, last), limit)
