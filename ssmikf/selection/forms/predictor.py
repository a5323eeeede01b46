"""The predictor form: asked for, or as the rival of a FIR where the plant may be unstable."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from scipy import linalg, special

from ...data.record import Record, Track
from ...engines.poles import instability, poles_of
from ...kalman.compiled import Array, compiled
from ...problem.convolutional import TooFewRows, assemble
from ...problem.own_past import with_own_past
from ...problem.scaling import Unidentified
from ...terms.gaps import fill_gaps
from ...terms.noise import Noise
from .. import constants
from ..candidate import Request, engine_of
from ..resolve import Selection, opening, resolve

_LAGS = 6
_TIMES = np.array([4, 16, 64])  # of exponential averages, which stand for the later lags


class Pilot(NamedTuple):
    """What a least-squares ARX fit with no direct term shows.

    It is `unstable` if it has such a pole, and the output runs away or is held by feedback. `direct` is what a
    direct term would add to the log-likelihood of each row.
    """

    unstable: bool = False
    direct: float = 0.0


@compiled
def _averages(series: Array, decays: Array) -> Array:
    """Return the sum over k ≥ 1 of (1 - decay) decay^(k-1) x(t-k), shape (series, decays, rows)."""
    out = np.zeros((len(series), len(decays), series.shape[1]))
    for k in range(len(series)):
        for j, decay in enumerate(decays):
            for t in range(1, series.shape[1]):
                out[k, j, t] = decay * out[k, j, t - 1] + (1 - decay) * series[k, t - 1]
    return out


def pilot(record: Record) -> Pilot:
    """Regress the first rows of the output on the past of every series."""
    tracks = [Track(record.output).trimmed(), *record.inputs.values()]
    low = max(track.start for track in tracks)
    high = min(low + 2 * constants.PREVIEW, *(track.stop for track in tracks))
    most = (high - low) // (6 * len(tracks))  # regressors for each series
    if most < 2:
        return Pilot()
    decays = np.exp(-1 / _TIMES[high - low > 4 * _TIMES][: (most - 1) // 2])
    lags = min(_LAGS, most - len(decays))
    series = np.array([fill_gaps(track)[0].window(low, high) for track in tracks])
    series = (series - series.mean(axis=1, keepdims=True)) / (series.std(axis=1, keepdims=True) + 1e-300)
    known = ~np.isnan(record.output[low:high])
    rows = lags + np.flatnonzero(known[lags:] & known[lags - 1 : -1])
    if len(rows) < 2 * (lags + len(decays) + 2) * len(tracks):
        return Pilot()
    recent = np.stack([series[:, rows - lag] for lag in range(1, lags + 1)], axis=1)
    past = np.concatenate([recent, _averages(series, decays)[:, :, rows]], axis=1).reshape(-1, len(rows))
    starts = np.append(decays, 1)[:, None] ** rows  # the averages' unknown starts, and a constant
    table = np.vstack([past, starts, series[1:, rows], series[0, rows]])
    size = len(past) + len(starts)
    gram = table @ table.T + 1e-9 * len(rows) * np.eye(len(table))
    root = linalg.cholesky(gram, check_finite=False)
    a = linalg.solve_triangular(root[:size, :size], root[:size, -1], check_finite=False)
    # 1 - A as one fraction in the lag operator
    top = np.append(1, -a[:lags])
    bottom = np.ones(1)
    for decay, weight in zip(decays, a[lags:]):
        top = polynomial.polysub(np.convolve(top, [1, -decay]), np.convolve(bottom, [0, weight * (1 - decay)]))
        bottom = np.convolve(bottom, [1, -decay])
    direct = math.log(root[size:, -1] @ root[size:, -1] / root[-1, -1] ** 2) / 2
    growth = math.log(np.abs(np.roots(top)).max(initial=1)) * len(rows)
    if growth < constants.LEAST_GROWTH or direct > constants.DIRECT:
        return Pilot()
    # An unstable plant runs away, unless an input follows the output's past.
    own = len(past) // len(series)
    root = linalg.cholesky(gram[np.ix_(*[np.r_[own:size, :own, size : len(table) - 1]] * 2)], check_finite=False)
    ratios = (root[size - own : size, size:] ** 2).mean(axis=0) / (root[size:, size:] ** 2).sum(axis=0)
    held = special.fdtrc(own, len(rows) - size, ratios.max() * (len(rows) - size)) < constants.FEEDBACK
    runs = np.ptp(series[0]) > constants.GROWTH * np.ptp(series[0, : len(rows) // 2])
    return Pilot(held or runs, direct)


def predictor_form(records: list[Record], request: Request, found: Pilot | None = None) -> Selection:
    """Choose what `request` leaves open, with the output's past as one more input and white noise."""
    own = f"past {records[0].name}"
    if own in request.lags:
        raise ValueError(f"the predictor form keeps the name {own!r} for itself; rename that input")
    named = set(map(repr, request.kernels.values()))
    kernel = next(iter(request.kernels.values())) if len(named) == 1 else None
    lags = None if isinstance(request.predictor, bool | str) else range(request.predictor)
    # An unstable plant needs a controller, which may act within the step and so feign a direct term.
    inner = request._replace(
        lags=request.lags | {own: lags},
        kernels=request.kernels | {own: kernel},
        noise=Noise(),
        auto_noise=False,
        earliest=int((found or pilot(max(records, key=len))).unstable),
    )
    records = [with_own_past(record, own) for record in records]
    return resolve(assemble(records, replace(opening(records, inner), own=own)), inner)


def or_unstable(selection: Selection, records: list[Record], request: Request) -> Selection:
    """Return the predictor form if it shows an unstable pole, and explains the data about as well as `selection`."""
    found = pilot(max(records, key=len))
    if not found.unstable:
        return selection
    try:
        rival = predictor_form(records, request, found)
    except (TooFewRows, Unidentified, np.linalg.LinAlgError):
        return selection
    problem = rival.problem
    posterior = (rival.engine or engine_of(problem)).posterior(
        np.array([(rival.start or {})[k] for k in problem.space.names])
    )
    # The FIR may have a direct term, and a density for rows that have no past.
    lost = selection.problem.design.dof + sum(len(r.outliers) for r in selection.problem.records) - problem.design.dof
    row = -math.log(2 * math.pi * math.e * posterior.evaluation.scale * problem.unit**2) / 2
    pole = next((each.value for each in poles_of(posterior)), 1 + 0j)
    # Leaving out a real direct term under negative feedback feigns a pole too, but on the left.
    direct = found.direct * problem.design.dof * (pole.real > 0)
    gap = rival.score + direct + max(lost, 0) * row - selection.score
    grows = math.log(abs(pole)) * problem.design.dof > constants.LEAST_GROWTH
    chosen = grows and gap + min(instability(posterior), constants.UNSTABLE) ** 2 / 2 > constants.PREDICTOR
    tried = {"step": "predictor", "input": "", "candidate": "predictor form", "evidence": gap, "chosen": chosen}
    tried["llf"] = posterior.evaluation.llf + problem.log_jacobian
    return replace(rival if chosen else selection, tried=[*selection.tried, *rival.tried * chosen, tried])
