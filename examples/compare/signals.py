"""Inputs of every kind, and long responses to drive with them."""

import numpy as np
from scipy import signal


def sweep(rng, rows):
    return np.sin(np.pi * 0.45 * np.arange(rows) ** 2 / rows)


INPUTS = {
    "white": lambda rng, rows: rng.standard_normal(rows),
    "AR(1)": lambda rng, rows: signal.lfilter([1], [1, -0.9], rng.standard_normal(rows)),
    "band-limited": lambda rng, rows: signal.sosfilt(signal.butter(8, 0.25, output="sos"), rng.standard_normal(rows)),
    "held": lambda rng, rows: np.repeat(rng.choice([-1.0, 1.0], rows // 8 + 1), 8)[:rows],
    "swept": sweep,
    "periodic": lambda rng, rows: np.resize(rng.choice([-1.0, 1.0], 255), rows),
    "bursty": lambda rng, rows: rng.exponential(size=rows) * np.repeat(rng.random(rows // 20 + 1) < 0.05, 20)[:rows],
}


def long_record(kind, lags, rows=None, seed=0, snr=10):
    """Return y, u and a reverberant response g: correlated taps under an envelope that fills the window."""
    rng, rows = np.random.default_rng(seed), rows or 10 * lags
    g = signal.lfilter([1], [1, -0.9], rng.standard_normal(lags)) * np.exp(-5 * np.arange(lags) / lags)
    u = INPUTS[kind](rng, rows + lags - 1)
    y = signal.fftconvolve(u, g, "valid")
    return y + y.std() / snr**0.5 * rng.standard_normal(rows), u[lags - 1 :], g
