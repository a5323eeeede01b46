"""Whether a plant integrates its input, or only answers it slowly."""

from dataclasses import replace

import numpy as np
from scipy import stats

from .. import kernels
from ..terms.problem import assemble
from . import windows
from .residuals import drawn_innovations
from .slow_modes import QUIET, SLOW
from .trials import Trial

COST = 5.0  # the llf by which an infinite gain must beat a finite one
_LONG, _BLOCKS = 900, 8  # rows, and the stretches of them whose means are tested
_SHARP = 80  # with a level this many sd from zero, a leak as slow as the record would show


def suspected(trial: Trial, name: str) -> bool:
    """Return whether a response is still there at the window's end, or lasts long beside noise that wanders."""
    if len(trial.spec.lags[name]) < 8:
        return False
    mean, sd = trial.taps(name)
    lasting = np.count_nonzero((np.abs(mean) > 3 * sd) & (np.abs(mean) > np.abs(mean).max() / 4)) >= 10
    wandering = trial.spec.noise.wanders or (np.abs(trial.noise_poles - 1) < 0.03).any()
    return bool(lasting and wandering) or windows.lingers(trial, name, 0.15, 3)


def _summed(trial: Trial, name: str, noise: dict[str, float]) -> Trial:
    """Return a fit to the input's running sum, with the noise starting from these values."""
    pad, first = trial.problem.pads[0][name], windows.first_window(trial.problem.records)
    lags = trial.spec.lags | {name: first[: len(first) // 2]}
    settling = trial.spec.settling | ({name: lags[name][-1]} if pad is None else {})
    level = trial.problem.scaling.means[name] if pad is None else pad
    spec = replace(trial.spec, lags=lags, settling=settling, integrated=trial.spec.integrated | {name: level})
    return Trial.of(assemble(trial.problem.records, spec), noise)


def evident(trial: Trial, name: str) -> Trial | None:
    """Return a long record's fit to the running sum if it leaves nothing slow, which a leak would.

    That spares the contest its windows of thousands of lags.
    """
    if len(trial.problem.design.rows) < _LONG or trial.spec.noise.wanders or trial.problem.crowded:
        return None
    if trial.noise_radius < 0.9 and not suspected(trial, name):
        return None
    summed = _summed(trial, name, QUIET)
    if summed.noise_radius >= SLOW or not levels_off(summed, name, _SHARP):
        return None
    errors = drawn_innovations(summed.posterior)
    slow = sum(block.sum() ** 2 / len(block) for block in np.array_split(errors, _BLOCKS))
    return summed if stats.chi2.sf(slow, _BLOCKS) > 0.001 else None


def contest(trial: Trial, name: str, any_kernel: bool) -> tuple[Trial, float] | None:
    """Return a fit to the input's running sum, and the best llf of a decaying response on the same rows."""
    summed, trend = _summed(trial, name, trial.noise_values), trial.spec.trend
    plain = trial.changed(settling=summed.spec.settling, trend="ct" if trend in ("n", "c") else trend)
    ours, theirs = plain.problem.design, summed.problem.design
    if len(ours.rows) != len(theirs.rows) or ours.flat != theirs.flat:
        return None
    if summed.llf - COST > plain.llf:  # a window that cuts the decay short would count against it
        last = min(windows.outlasting_lag(plain, name), 10 * len(plain.spec.lags[name]))
        plain = plain.changed(lags=plain.spec.lags | {name: range(last + 1)})
    decays = plain.llf
    # Summing also smooths, so the decaying response gets smooth kernels to answer with.
    for label in ("ss", "ssmis2") if any_kernel and summed.llf > decays else ():
        spec = replace(plain.spec, kernels=plain.spec.kernels | {name: kernels.get(label)})
        start = {k: z for k, z in plain.values.items() if k.rsplit(".", 1)[0] != name}
        decays = max(decays, Trial.tuned(plain.engine.variant(plain.problem.variant(spec)), start).llf)
    return summed, decays


def levels_off(trial: Trial, name: str, clearness: float = 3) -> bool:
    """Return whether the response of a summed input settles so many sd clear of zero, as an integrator's does."""
    taps, posterior = trial.problem.taps(name), trial.posterior
    levels = np.abs(posterior.mean[taps].cumsum())
    return bool(levels[-1] > max(clearness * posterior.total_variance(taps).item() ** 0.5, 0.02 * levels.max()))
