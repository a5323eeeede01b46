"""Random systems and records after Chen and Ljung's data bank, and their measure of fit.

The paper does not publish its generator, so these follow its description and are not its records.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from .kalman.compiled import Array
from .problem.convolution import convolve
from .terms.specification import choice

__all__ = ["COLLECTIONS", "Collection", "Experiment", "collection", "experiment", "fit"]

_ORDER = 30
_FAST = 0.95  # a fast system has every pole inside this radius
_FREQUENCIES = np.geomspace(1e-3, 1e4, 700)


class Collection(NamedTuple):
    """The kind of system, the rows, the signal-to-noise ratio and the number of lags fitted."""

    fast: bool
    rows: int
    snr: float
    lags: int


# Section 6.1 lists D4 and D5 the other way round, against its own results and section 6.4.
COLLECTIONS = {
    "D1": Collection(True, 210, 10, 100),
    "D2": Collection(True, 210, 1, 100),
    "D3": Collection(True, 500, 10, 125),
    "D4": Collection(True, 375, 1, 125),
    "D5": Collection(False, 500, 10, 125),
    "D6": Collection(False, 375, 1, 125),
}


class Experiment(NamedTuple):
    """A record and the truth behind it.

    Attributes
    ----------
    y, u : ndarray
    lags : range
        The paper's window, 1 to n.
    g : ndarray
        The true response at those lags.
    noise_variance : float
    whole : ndarray
        The true response from lag 1 until it has died away.
    """

    y: Array
    u: Array
    lags: range
    g: Array
    noise_variance: float
    whole: Array


def experiment(name: str, number: int = 0, *, seed: int = 0) -> Experiment:
    """Return one record of a collection. The same arguments give the same record.

    Parameters
    ----------
    name : {"D1", "D2", "D3", "D4", "D5", "D6"}
    number : int
    seed : int

    Returns
    -------
    Experiment

    Examples
    --------
    >>> record = databank.experiment("D1", 0)
    >>> len(record.y), record.lags
    (210, range(1, 101))
    """
    kind = COLLECTIONS[choice(name, COLLECTIONS, "name")]
    rng = np.random.default_rng([seed, int(name[1]), number])
    while (system := _system(rng, kind.fast)) is None:
        pass
    rates, residues = system
    run_in = int(np.clip(-12 / rates.real.max(), kind.lags, 200_000))
    g = np.zeros(run_in + 1)
    for rate, residue in zip(rates, residues):
        alive = int(min(run_in, 1 - 40 / rate.real))
        g[1 : alive + 1] += (residue * np.exp(rate * np.arange(alive))).real
    u = rng.standard_normal(run_in + kind.rows)
    clean = convolve(u, g[:, None])[:, 0]
    variance = clean.var() / kind.snr
    y = clean + variance**0.5 * rng.standard_normal(kind.rows)
    return Experiment(y, u[run_in:].copy(), range(1, kind.lags + 1), g[1 : kind.lags + 1].copy(), variance, g[1:])


def collection(name: str, count: int, *, seed: int = 0) -> Iterator[Experiment]:
    """Yield the first `count` records of a collection. Arguments are those of `experiment`."""
    return (experiment(name, number, seed=seed) for number in range(count))


def fit(truth: ArrayLike, estimate: ArrayLike) -> float:
    """Return the paper's fit, ``100 (1 - |truth - estimate| / |truth - mean(truth)|)``.

    Parameters
    ----------
    truth, estimate : array_like
        Of one length, and matched by position.

    Returns
    -------
    float
        100 is perfect, and 0 is no better than the mean.

    Examples
    --------
    >>> databank.fit([0, 2], [0.5, 1.5])
    50.0
    """
    true = np.ravel(truth).astype(float)
    estimated = np.ravel(estimate)
    if len(true) != len(estimated):
        raise ValueError(f"truth has {len(true)} values and estimate has {len(estimated)}")
    return float(100 * (1 - np.linalg.norm(true - estimated) / np.linalg.norm(true - true.mean())))


def _system(rng: np.random.Generator, fast: bool) -> tuple[Array, Array] | None:
    """Draw a system in modal form and sample it: g(k) = Re sum residue exp(rate (k - 1)). None is a miss."""
    pairs = rng.binomial(_ORDER // 2, 0.5)
    poles = -np.exp(rng.standard_normal(_ORDER - pairs)) + 0j
    poles[:pairs] += 3j * np.exp(rng.standard_normal(pairs))
    b, c = rng.standard_normal((2, _ORDER)) * (rng.random((2, _ORDER)) < 0.75)
    direct = rng.standard_normal() * (rng.random() < 0.5)
    residues = (b * c)[pairs:] + 0j
    residues[:pairs] = (c[:pairs] + 1j * c[pairs : 2 * pairs]) * (b[:pairs] - 1j * b[pairs : 2 * pairs])

    def gain(frequency: ArrayLike) -> Array:
        s = 1j * np.asarray(frequency)[..., None]
        return np.abs((residues / (s - poles) + residues.conj() / (s - poles.conj())).sum(axis=-1) / 2 + direct)

    level = gain(0.0) * 10 ** (-3 / 20)
    # Past this bandwidth the sampling is too quick for the system to be a fast one.
    widest = poles.real.max() / (6 * np.pi * np.log(_FAST)) if fast else np.inf
    grid = np.append(0.0, _FREQUENCIES[: _FREQUENCIES.searchsorted(widest) + 1])
    below = int((gain(grid) < level).argmax())
    if below == 0:
        return None
    bandwidth = optimize.brentq(lambda frequency: gain(frequency) - level, grid[below - 1], grid[below])
    rates = poles / (6 * np.pi * bandwidth)
    if (np.exp(rates.real.max()) < _FAST) != fast:
        return None
    return rates, residues * np.expm1(rates) / poles  # a zero-order hold
