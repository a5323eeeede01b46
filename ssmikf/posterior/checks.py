"""What the data say about a fitted model's assumptions, and what they cannot tell."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft, linalg

from ..data.record import Track
from ..engines.base import Posterior
from ..engines.iterative.burg import fit_track
from ..engines.poles import own_taps, poles_of
from ..kalman.compiled import Array
from ..kernels.pooled import Pooled
from ..optimize.weights import pilot_fit
from ..problem.convolutional import TooFewRows, assemble
from ..problem.design import Span, gather
from ..problem.filtering import once_an_input
from ..terms.parameters import levinson
from .cross_correlation import CrossCorrelation
from .mixture import Mixture
from .responses import Response

_SURE = 2.5  # in sd
_FEWEST = 20  # rows
_OWN = 0.1  # the least share of an input's innovations that must not come from the controller


class Finding(NamedTuple):
    """Something to tell the user. It is `grave` if the data cannot give the answer.

    `unbounded` is what they then set no limit on, as in `Response`.
    """

    input: str
    check: str
    grave: bool
    text: str
    unbounded: str = ""


def examine(posterior: Posterior, errors: Array, automatic: Mapping[str, float]) -> list[Finding]:
    """Check each input of a fit, given its drawn innovations.

    `automatic` has the inputs whose window was chosen, each with the weight of the alternatives that integrate it.
    """
    findings = []
    spec = posterior.problem.spec
    for name in spec.inputs:
        lags = spec.lags[name]
        response = Response.of(posterior.problem, Mixture.single(posterior), name)
        if spec.own:
            findings += _stability(posterior, name)
        elif name in automatic:
            findings += _unsettled(response, name) or _undecided(name, automatic[name])
        if len(errors) >= _FEWEST:
            correlation = CrossCorrelation(posterior.problem, errors, name)
            findings += _feedback(posterior, response, correlation, name) + _unexcited(
                posterior, name, name in automatic
            )
            findings += (
                _window(posterior, response, correlation, name) if name not in automatic and lags.stop > 0 else []
            )
    hopeless = {finding.input for finding in findings if finding.unbounded == "all"}
    return [finding for finding in findings if finding.input not in hopeless or finding.unbounded == "all"]


def _unsettled(response: Response, name: str) -> list[Finding]:
    """Find a response that is still there at the last lags which the record reaches."""
    seen = response.seen
    if not response.integrates and response.terms[0].taps.indices is not None and _lingers(response):
        seen = min(seen, len(response.lags) * 3 // 4)
    if response.support <= seen // 2 and not response.integrates:
        return []
    whole = response.over(range(max(response.support, seen + 1)))
    steps = whole.estimate(len(whole.lags)).cumsum()
    rise = steps[seen - 1] - steps[seen // 2]
    # Only a response that heads steadily away from zero has a gain of at least its sum so far.
    steady = rise * steps[seen // 2] > 0 and abs(steps[seen - 1]) > 0.9 * np.abs(steps[:seen]).max()
    steady &= abs(rise) > 0.1 * abs(steps[seen - 1])
    if response.integrates:
        text = f"The output integrates {name}, or settles only long after the record, so the gain has no finite limit."
        return [Finding(name, "integrator", True, text, "" if steady else "sign")]
    size = 0.1 * np.abs(steps[:seen]).max()
    if abs(rise) < size / 10:
        return []
    so_far, sd = response.over(range(seen)).linear(lambda taps: taps.cumsum(axis=0))
    if (np.abs(so_far) <= 3 * sd).all():  # there may be no response at all
        return []
    late, sd = whole.linear(lambda taps: np.vstack([taps[seen // 2 : seen].sum(axis=0), taps[seen:].sum(axis=0)]))
    if np.hypot(late[1], sd[1]) < size * (1 if abs(late[0]) > 2.5 * sd[0] else 10):
        return []
    text = (
        f"The response to {name} has not died away by lag {seen - 1}, where the record ends. "
        "The gain's estimate carries it on by the prior, and the data set no limit on its size."
    )
    return [Finding(name, "unsettled", True, text, "gain" if steady else "sign")]


def _stability(posterior: Posterior, name: str) -> list[Finding]:
    """Find a pole of the predictor form that lies outside the unit circle, or may."""
    for pole in poles_of(posterior)[:1]:
        size = abs(pole.value)
        sd = posterior.variance_of(pole.modulus(own_taps(posterior.problem))).item() ** 0.5
        if size > 1 + _SURE * sd:
            text = f"The plant from {name} is unstable, with a pole of modulus {size:.4g}, so it has no gain."
            return [Finding(name, "unstable", True, text, "sign")]
        if size > 1 - _SURE * sd:
            text = f"The data cannot tell whether the plant from {name} is stable, so its gain's band is open."
            return [Finding(name, "unsettled", True, text, "sign")]
    return []


def _undecided(name: str, integrating: float) -> list[Finding]:
    text = (
        f"The data cannot tell whether the response to {name} has died away or integrates, so its gain's band is open."
    )
    return [Finding(name, "unsettled", True, text)] * (integrating > 0.025)


def _feedback(posterior: Posterior, response: Response, correlation: CrossCorrelation, name: str) -> list[Finding]:
    chance, sign = correlation.feedback()
    lasting = response.integrates or response.support > response.seen / 4
    pole, share = _loop(posterior, name) if chance < 0.05 or lasting else (0.0, 1.0)
    if pole > 1 and share >= _OWN and not posterior.problem.spec.own:
        text = (
            f"The plant from {name} is unstable, with a pole at about {pole:.3g}, and no impulse response describes it."
        )
        return [Finding(name, "unstable", True, text, "all")]
    if chance >= 1e-3:
        return []
    text = f"There is feedback: {name} follows earlier disturbances of the output (p = {chance:.1g})."
    if 0 in response.lags:
        mean, sd = response.over(range(response.lags.start, 1)).increments()
        # Feedback within one step leaves a false tap at lag 0, of the feedback's own sign.
        if chance < 1e-5 and sign * mean[-1] > 3 * sd[-1]:
            text += " It may act within one step, which would falsify every tap; if the plant cannot, start lags at 1."
            return [Finding(name, "feedback", True, text, "all")]
    if share < _OWN:
        text += " Little else moves it, so the data hardly tell the plant from the controller."
        return [Finding(name, "feedback", True, text, "all")]
    return [Finding(name, "feedback", False, text + " The estimate relies on the noise model being right.")]


def _loop(posterior: Posterior, name: str) -> tuple[float, float]:
    """Fit the plant and the controller by least squares, on each other's past.

    Return the size of the plant's largest pole, if an open loop could not have stayed bounded with it, and the share
    of the input's innovations that is left once the output's past is known.
    """
    problem = posterior.problem
    order = min(4, len(problem.design.rows) // 12)
    rows = problem.design.rows
    rows = rows[order:][rows[order:] - rows[:-order] == order]
    record = problem.records[0]
    start = problem.records[0].inputs[name].start
    rows = rows[(rows >= start + order) & (rows < len(record))][:20_000]
    if len(rows) < 4 * order + 4:
        return 0.0, 1.0
    u, y = (
        Track(np.nan_to_num((v - np.nanmean(v)) / np.nanstd(v)), k)
        for v, k in (record.inputs[name], (record.output, 0))
    )
    table = gather([Span(u, range(order + 1)), Span(y, range(order + 1)), Span(Track(np.ones(len(record))))], rows)

    table = linalg.qr(table, mode="r", check_finite=False)[0][: table.shape[1]]  # the same fits, on few rows

    def regress(target: int, columns: list[int]) -> tuple[Array, float]:
        coefficients = np.linalg.lstsq(table[:, columns], table[:, target], rcond=np.finfo(float).eps * len(rows))[0]
        return coefficients, float(np.sum((table[:, target] - table[:, columns] @ coefficients) ** 2))

    inputs = [*range(1, order + 1)]
    outputs = [*range(order + 2, 2 * order + 2)]
    poles = np.abs(np.roots(np.append(1, -regress(order + 1, [*outputs, 0, *inputs, -1])[0][:order])))
    share = regress(0, [*inputs, *outputs, -1])[1] / (regress(0, [*inputs, -1])[1] + 1e-300)
    return float(poles.max()) * (poles.max() > 1 + 20 / len(rows)), share


def _window(posterior: Posterior, response: Response, correlation: CrossCorrelation, name: str) -> list[Finding]:
    problem = posterior.problem
    lags = response.lags
    limit = int(response.seen * (0.95 if problem.pads[0][name] is not None else 0.6))
    reach = correlation.reach(limit)
    if not reach and len(lags) >= 8 and limit > lags[-1] and problem.spec.initial != "nw" and _lingers(response):
        # A step test, or slow noise, hides the rest from the innovations.
        spec = problem.spec
        longer = range(lags.start, min(2 * lags.stop, limit + 1))
        branches = {
            k: tuple(b._replace(length=b.length + (len(longer) - len(lags)) * (k == name)) for b in each)
            for k, each in spec.branches.items()
        }
        kernel = spec.kernels[name]
        windows = spec.lags | dict.fromkeys(kernel.members if isinstance(kernel, Pooled) else [name], longer)
        try:
            other = pilot_fit(assemble(problem.records, replace(spec, lags=windows, branches=branches)), posterior.z)
        except (TooFewRows, np.linalg.LinAlgError):
            return []
        gain = other.evaluation.llf + other.problem.log_jacobian - posterior.evaluation.llf - problem.log_jacobian
        reach = longer[-1] * (len(other.problem.design.rows) == len(problem.design.rows) and gain > 6)
    text = f"The window of {name} is too short: it ends at lag {lags[-1]}, and the response reaches about lag {reach}."
    return [Finding(name, "window", True, text + " Give more lags, or lags='auto'.")] if reach else []


def _lingers(response: Response) -> bool:
    """Return whether the mean of the window's last quarter is a tenth of the peak, and clear of zero."""
    taps = response.estimate(response.lags.stop)
    late = len(response.lags) // 4 + 1
    if abs(taps[-late:].mean()) <= 0.1 * np.abs(taps).max():
        return False
    total, sd = response.linear(lambda taps: taps[-late:].sum(axis=0, keepdims=True))
    return bool(abs(total) > 4 * sd)


@once_an_input
def _spectrum_of_changes(values: Array, most: int) -> tuple[Array, Array] | None:
    """Return the reflection coefficients of an input's changes, and their relative power at multiples of 1/512."""
    changes = np.nan_to_num(np.diff(values))
    order = min(24, len(changes) // 4, most)
    if order < 4 or np.count_nonzero(np.abs(changes) > 1e-6 * np.abs(changes).max()) < len(changes) / 4:
        return None
    reflections = fit_track(Track(changes / np.abs(changes).max()), order, order, len(changes), 1e-10)
    power = np.prod(1 - reflections**2) / np.abs(fft.rfft(np.append(1, -levinson(reflections)[0]), 512)) ** 2
    return reflections, power


def unexcited_bands(values: Array) -> Array:
    """Return the limits, in cycles per step, of each band in which an input has next to no power; shape (bands, 2)."""
    spectrum = _spectrum_of_changes(values, 24)
    if spectrum is None:
        return np.empty((0, 2))
    power = spectrum[1]
    dead = power < 1e-6
    levels = power[1:] / np.sin(np.pi * np.arange(1, 257) / 512) ** 2  # differencing empties the lowest frequencies
    dead[1:16] &= levels[:15] < 1e-6 * levels.mean()
    dead[0] = dead[1]
    edges = np.flatnonzero(np.diff(dead, prepend=False, append=False))
    return np.clip((edges.reshape(-1, 2) - 0.5) / 512, 0, 0.5)


def _unexcited(posterior: Posterior, name: str, automatic: bool) -> list[Finding]:
    """Look for a band in which the input's changes have a millionth of their mean power."""
    values = posterior.problem.records[0].inputs[name].values
    spectrum = _spectrum_of_changes(values, max(len(posterior.problem.spec.lags[name]) - 1, 8 * automatic))
    if spectrum is None:
        return []
    reflections, power = spectrum
    dead = (power < 1e-6)[16:]  # differencing itself empties the lowest frequencies
    if dead.mean() < 0.15:
        return []
    if np.prod(1 - reflections[:8] ** 2) < 1e-8 and (power > 1e-6)[16:].mean() < 0.1:
        text = (
            f"{name} is little more than a sinusoid or a polynomial, so the data do not tell the response lag by lag."
        )
        return [Finding(name, "excitation", True, text, "taps")]
    low, high = (16 + np.flatnonzero(dead)[[0, -1]]) / 512
    text = (
        f"{name} never excited most frequencies from {low:.2f} to {high:.2f} cycles per step, "
        "so there the response comes from the prior."
    )
    return [Finding(name, "excitation", True, text)]
