"""Seeded records that cross plants, inputs and disturbances, each with the truth behind it."""

from typing import NamedTuple

import numpy as np
from scipy import fft, signal

from ssmikf import databank

AHEAD = 10  # rows to forecast


def _times(rng, rows):
    """A time constant from a fraction of a step to twice the record."""
    return np.exp(rng.uniform(np.log(0.3), np.log(2 * rows)))


def _lag(tau, length):
    return -np.expm1(-1 / tau) * np.exp(-np.arange(length) / tau)


def _late(rng, g, rows):
    """Half of the plants have a dead time, of up to a tenth of the record."""
    delay = int(np.exp(rng.uniform(0, np.log(rows / 10)))) if rng.random() < 0.5 else rng.integers(2)
    return np.append(np.zeros(delay), g)


def first_order(rng, rows):
    tau = _times(rng, rows)
    return _late(rng, _lag(tau, int(14 * tau) + 2), rows)


def second_order(rng, rows):
    tau = _times(rng, rows)
    fast = np.exp(-1 / (tau * rng.uniform(0.1, 1)))
    return _late(rng, signal.lfilter([1 - fast], [1, -fast], _lag(tau, int(18 * tau) + 4)), rows)


def inverse_response(rng, rows):
    tau, share = np.exp(rng.uniform(np.log(2), np.log(rows / 6))), rng.uniform(0.4, 1.5)
    return (1 + share) * _lag(tau, int(14 * tau)) - share * _lag(tau / rng.uniform(4, 10), int(14 * tau))


def two_echoes(rng, rows):
    g = np.zeros(rng.integers(6, max(rows // 3, 8)))
    g[rng.integers(3)], g[-1] = 1.0, rng.uniform(0.3, 0.8) * rng.choice([-1, 1])
    return g


def resonance(rng, rows):
    omega = np.exp(rng.uniform(np.log(min(30 / rows, 0.5)), np.log(2.5)))
    rate = omega * np.exp(rng.uniform(np.log(0.01), np.log(0.3)))
    k = np.arange(int(14 / rate) + 4)
    return omega * np.exp(-rate * k) * np.sin(omega * k)


def long_and_rough(rng, rows):
    k = np.arange(int(rows * rng.uniform(0.08, 0.3)) + 4)
    return signal.lfilter([1], [1, -rng.uniform(0, 0.5)], rng.standard_normal(len(k))) * np.exp(-4 * k / len(k))


def integrator(rng, rows):
    tau = np.exp(rng.uniform(np.log(0.3), np.log(rows / 15)))
    return _late(rng, _lag(tau, 3 * rows + AHEAD).cumsum(), rows)


def data_bank(rng, rows):
    return np.append(0, databank.experiment(f"D{rng.integers(1, 7)}", int(rng.integers(10**6)), seed=2).whole)


PLANTS = {
    "static": lambda rng, rows: np.ones(1),
    "pure delay": lambda rng, rows: np.append(np.zeros(int(np.exp(rng.uniform(0, np.log(rows / 4))))), 1.0),
    "first order": first_order,
    "second order": second_order,
    "inverse response": inverse_response,
    "two echoes": two_echoes,
    "resonance": resonance,
    "long and rough": long_and_rough,
    "integrator": integrator,
    "no effect": lambda rng, rows: np.zeros(1),
    "data bank": data_bank,
}


def coloured(rng, t, phi):
    return signal.lfilter([(1 - phi**2) ** 0.5], [1, -phi], rng.standard_normal(len(t) + 500))[500:]


def binary(rng, t, rows):
    return 1.0 * (np.cumsum(rng.random(len(t)) < np.exp(rng.uniform(np.log(max(0.03, 12 / rows)), np.log(0.5)))) % 2)


def steps(rng, t, rows):
    """One or two in the record, and one before it."""
    places = [-rng.uniform(0.1, 2), rng.uniform(0.03, 0.3), *rng.uniform(0.45, 0.75, rng.integers(2))]
    return sum(rng.choice([-1, 1]) * rng.uniform(0.5, 2) * (t >= int(place * rows) + 1) for place in places)


def rare_events(rng, t, rows):
    happens = (rng.random(len(t)) < max(0.04, 4 / rows)) | (t == rows // 5)
    return happens * (rng.exponential(1, len(t)) if rng.random() < 0.5 else 1.0)


def dummy(rng, t, rows):
    start = int(rng.uniform(0.15, 0.6) * rows)
    return 1.0 * ((t >= start) & (t <= start + rng.uniform(0.03, 0.3) * rows))


def chirp(rng, t, rows):
    low, high, share = 1 / rows, rng.uniform(0.05, 0.5), t % rows
    return np.sin(2 * np.pi * share * (low + (high - low) * share / (2 * rows)))


def _period(rng, rows):
    return rng.choice([period for period in (4, 7, 12, 24, 52.18, 365.25) if period < rows / 4])


INPUTS = {
    "white": lambda rng, t, rows: rng.standard_normal(len(t)),
    "slow": lambda rng, t, rows: coloured(rng, t, rng.uniform(0.8, 0.98)),
    "random walk": lambda rng, t, rows: rng.standard_normal(len(t)).cumsum(),
    "binary": binary,
    "steps": steps,
    "rare events": rare_events,
    "dummy": dummy,
    "sinusoid": lambda rng, t, rows: np.sin(2 * np.pi * t / np.exp(rng.uniform(np.log(4), np.log(rows / 3)))),
    "chirp": chirp,
    "seasonal": lambda rng, t, rows: 2 * np.sin(2 * np.pi * t / _period(rng, rows)) + coloured(rng, t, 0.5),
    "trending": lambda rng, t, rows: 6 * t / rows + coloured(rng, t, 0.5),
    "closed loop": lambda rng, t, rows: rng.standard_normal(len(t)),  # the reference
}


def white(rng, t, rows):
    return rng.standard_normal(len(t))


def seasonal(rng, t, rows):
    turn = 2 * np.pi * t / _period(rng, rows)
    return white(rng, t, rows) + rng.uniform(1, 4) * (np.sin(turn + rng.uniform(0, 6)) + 0.4 * np.cos(2 * turn))


DISTURBANCES = {
    "none": lambda rng, t, rows: np.zeros(len(t)),
    "white": white,
    "AR": lambda rng, t, rows: coloured(rng, t, rng.uniform(0.5, 0.95)),
    "drift": lambda rng, t, rows: white(rng, t, rows) + rng.uniform(1, 6) * white(rng, t, rows).cumsum() / rows**0.5,
    "changing variance": lambda rng, t, rows: white(rng, t, rows) * 2 ** np.sin(rng.uniform(0, 6) + 5 * t / rows),
    "level shift": lambda rng, t, rows: white(rng, t, rows) + rng.uniform(2, 8) * (t > rng.uniform(0.2, 0.85) * rows),
    "rounding": lambda rng, t, rows: rng.uniform(0.2, 1) * white(rng, t, rows),  # then read to two of its units
    "seasonal": seasonal,
    "outliers": lambda rng, t, rows: white(rng, t, rows) + (rng.random(len(t)) < 0.015) * 30 * white(rng, t, rows),
}


class Scenario(NamedTuple):
    """`y` and `u` run AHEAD rows past the record. `g` is the response to the first input, which is the one scored."""

    y: np.ndarray
    u: np.ndarray
    g: np.ndarray
    gain: float
    kinds: dict


def _closed(reference, noise, g):
    """Return u = reference - K y(t-1), for a K that keeps the loop stable, by a damped FFT."""
    size, integrates = fft.next_fast_len(4 * len(noise)), abs(g[-1]) > 0.9 * np.abs(g).max() and len(g) > len(noise) / 2
    late = np.argmax(np.abs(g) > 0.6 * np.abs(g).max()) + 1
    strength = 0.3 / (late * g[-1]) if integrates else 0.8 * np.sign(g.sum()) / (np.abs(fft.rfft(g, size)).max() or 1)
    damping = 1e-4 ** (np.arange(len(noise)) / len(noise))
    loop = np.append(1, strength * np.pad(g, (0, len(noise)))[: len(noise) - 1])
    driven = reference - strength * np.append(0, noise[:-1])
    return fft.irfft(fft.rfft(driven * damping, size) / fft.rfft(loop * damping, size), size)[: len(noise)] / damping


def scenario(seed, **given):
    """Draw a scenario. `given` fixes any of plant, input, disturbance, rows, inputs and past."""
    rng = np.random.default_rng([13, seed])
    most = 30_000 if rng.random() < 0.25 else 3000
    kinds = {
        "plant": str(rng.choice(list(PLANTS))),
        "input": str(rng.choice(list(INPUTS))),
        "disturbance": str(rng.choice(list(DISTURBANCES))),
        "rows": int(np.exp(rng.uniform(np.log(30), np.log(most)))),
        "inputs": int(rng.choice([1, 2, 3], p=[0.7, 0.2, 0.1])),
        "past": str(rng.choice(["rest", "hidden"])),
    } | given
    rows = kinds["rows"]
    if (kinds["plant"], kinds["disturbance"]) == ("no effect", "none"):  # a constant output is refused
        kinds["disturbance"] = "white"
    t = np.arange(-2 * rows if kinds["past"] == "hidden" else 0, rows + AHEAD)
    plants = [kinds["plant"], *rng.choice(["static", "first order", "second order", "no effect"], kinds["inputs"] - 1)]
    sources = [kinds["input"], *rng.choice(["white", "slow", "binary", "rare events"], kinds["inputs"] - 1)]
    responses = [rng.choice([-1, 1]) * PLANTS[plant](rng, rows) for plant in plants]
    inputs = [INPUTS[source](rng, t, rows) for source in sources]
    # Before its start a signal rested at zero, and a step test at its first level.
    rests = [
        u[0] if source in ("steps", "binary", "random walk", "trending") else 0.0 for u, source in zip(inputs, sources)
    ]

    def respond(k):
        return signal.fftconvolve(inputs[k] - rests[k], responses[k][: len(t)])[: len(t)]

    size = respond(0)[t >= 0].std() or 1.0
    sd = size * 10 ** rng.uniform(-2, 0)
    noise = sd * DISTURBANCES[kinds["disturbance"]](rng, t, rows)
    for k in range(1, len(inputs)):
        noise = noise + respond(k) * size * rng.uniform(0.3, 1.5) / (respond(k)[t >= 0].std() or 1.0)
    if kinds["input"] == "closed loop":
        inputs[0] = _closed(inputs[0], noise, responses[0])
    y = respond(0) + noise + size * rng.uniform(-20, 20)
    if kinds["disturbance"] == "rounding":
        y = 2 * sd * np.round(y / (2 * sd))
    gain = np.copysign(np.inf, responses[0][-1]) if kinds["plant"] == "integrator" else responses[0].sum()
    return Scenario(y[t >= 0], np.column_stack(inputs)[t >= 0], responses[0], gain, kinds | {"noise": sd / size})


# Further families. Each gives the signal, the inputs, the first one's response, and the noise's sd row by row.


def _through(g, u):
    return signal.fftconvolve(u, g[: len(u)])[: len(u)]


def driven_variance(rng, t, rows, g, source):
    """The noise's sd grows with the size of the input."""
    u = source()
    sds = 0.3 + (np.abs(u - np.median(u)) / u.std()) ** rng.uniform(0.5, 1.5)
    return _through(g, u), u[:, None], g, sds / np.sqrt(np.mean(sds**2))


def panel(rng, t, rows, g, source):
    """Each column is a unit. Units differ in size, and in the level of their input."""
    count = int(np.exp(rng.uniform(np.log(5), np.log(300))))
    sizes = np.exp(rng.uniform(0, 0.5) * rng.standard_normal(count))
    levels = rng.standard_normal(count)
    u = np.column_stack([source() for _ in sizes]) * sizes
    return np.column_stack([_through(g, each) for each in u.T]), u + levels, g, sizes


def pooled_inputs(rng, t, rows, g, source):
    """Neighbouring inputs are correlated, and their responses differ smoothly in size."""
    count = int(rng.integers(4, 13))
    u = signal.lfilter([1], [1, -rng.uniform(0, 0.85)], np.column_stack([source() for _ in range(count)]))
    sizes = 1 + 0.7 * np.sin(np.arange(count) / rng.uniform(1, 4))
    return _through(g, u @ sizes), u, g, 5.0


def static_curve(rng, t, rows, g, source):
    """The input saturates, or passes a threshold. The response is that to the curve with the input's sd."""
    u = source()
    z = (u - u.mean()) / u.std() * rng.uniform(0.7, 2)
    f = [np.clip(z, -1, 1), np.tanh(z), np.maximum(z, 0)][rng.integers(3)]
    seen = (t >= 0) & (t < rows)
    return _through(g, f), u[:, None], g * f[seen].std() / u[seen].std(), 1.0


# With each: its fewest and most rows, the rows that size its plant, and its inputs.
FAMILIES = {
    "input-driven variance": (driven_variance, 60, 3000, 100, ["white", "slow", "rare events"]),
    "panel": (panel, 12, 100, 25, ["white", "slow", "seasonal"]),
    "pooled inputs": (pooled_inputs, 500, 5000, 30, ["white", "slow"]),
    "non-linear input": (static_curve, 200, 3000, 60, ["white", "slow"]),
}


def family_scenario(seed, family, **given):
    """Draw from one of `FAMILIES`, with a plant that settles. `given` may fix plant, input, disturbance and rows."""
    make, fewest, most, reach, sources = FAMILIES[family]
    rng = np.random.default_rng([16, seed])
    kinds = {
        "family": family,
        "plant": str(rng.choice(["static", "pure delay", "first order", "second order", "inverse response"])),
        "input": str(rng.choice(sources)),
        "disturbance": str(rng.choice(["white", "AR"])),
        "rows": int(np.exp(rng.uniform(np.log(fewest), np.log(most)))),
    } | given
    rows = kinds["rows"]
    t = np.arange(-4 * reach, rows + AHEAD)
    draws = (rng.choice([-1, 1]) * PLANTS[kinds["plant"]](rng, reach) for _ in range(1000))
    g = next((g for g in draws if len(g) <= 3 * reach), None)
    if g is None:
        raise ValueError(f"the plant {kinds['plant']!r} does not settle within {3 * reach} lags")
    clean, u, g, sds = make(rng, t, rows, g, lambda: INPUTS[kinds["input"]](rng, t, max(rows, 20)))
    noise = np.array([DISTURBANCES[kinds["disturbance"]](rng, t, rows) for _ in range(clean.size // len(t))])
    size = clean[t >= 0].std() or 1.0
    level = 10 ** rng.uniform(-1.3, 0)
    y = clean + size * (level * sds * noise.T.reshape(clean.shape) + rng.uniform(-20, 20, clean.shape[1:]))
    kinds |= {"inputs": 1 if y.ndim > 1 else u.shape[1], "past": "hidden", "noise": level}
    return Scenario(y[t >= 0], u[t >= 0], g, g.sum(), kinds)
