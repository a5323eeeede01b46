"""Records with a known response."""

import numpy as np
import pandas as pd
from scipy import signal

from ssmikf.kernels import CATALOGUE, SS, SSMi

G = 0.3 * 0.7 ** np.arange(60)


def respond(u, g=G):
    return signal.convolve(u, g)[: len(u)]


def record(rows=400, seed=0, sd=0.05, ar=0.0, g=G):
    """Return y and a white u, cut from the middle of a longer run."""
    rng = np.random.default_rng(seed)
    u = rng.standard_normal(rows + len(g))
    noise = signal.lfilter([sd], [1, -ar], rng.standard_normal(len(u)))
    return (respond(u, g) + noise)[len(g) :], u[len(g) :]


def dated(rows=400, seed=0, ar=0.0):
    """Return a daily y and a table of inputs a and b, whose gains are 1 and -0.5."""
    y, a = record(rows, seed, ar=ar)
    more, b = record(rows, seed + 1000, sd=0, g=np.array([0, -0.3, -0.2]))
    days = pd.date_range("2020-01-01", periods=rows)
    return pd.Series(3 + y + more, days, name="y"), pd.DataFrame({"a": a, "b": b}, days)


def taps(res, **options):
    return res.get_impulse_response(conditional=True, **options).estimate.values


def lagged(u, lags):
    """The regression matrix, with zeros for input outside the record."""
    return np.column_stack([pd.Series(u).shift(lag, fill_value=0) for lag in lags])


def three_states():
    """A user's kernel: a slow mode feeding an oscillator, with two shocks and a diffusion that needs quadrature."""
    return SSMi(
        A=lambda a, w: [[-a, w, 0], [-w, -a, 1], [0, 0, -2 * a]],
        B=lambda t, a, mix: [[0, 0], [np.exp(-a * t), 0], [mix * np.exp(-a * t), 1 / (1 + t) ** 2]],
        C=[1, 0, 0.5],
        O=lambda mix: [1, abs(mix) + 1, 0],
        params={"a": (0.002, 5), "w": (0.01, 3), "mix": (-1, 2)},
        frequency="w",
    )


KERNELS = {name: name for name in [*CATALOGUE, "tc+osc"]} | {"ss5": SS(5), "three states": three_states()}
