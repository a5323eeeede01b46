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


def long_record(kind, lags, rows=None, seed=0, snr=10, rest=False):
    """Return y, u and a reverberant response g: correlated taps under an envelope that fills the window."""
    rng, rows = np.random.default_rng(seed), rows or 10 * lags
    g = signal.lfilter([1], [1, -0.9], rng.standard_normal(lags)) * np.exp(-5 * np.arange(lags) / lags)
    u = np.pad(INPUTS[kind](rng, rows), (lags - 1, 0)) if rest else INPUTS[kind](rng, rows + lags - 1)
    y = signal.fftconvolve(u, g, "valid")
    return y + y.std() / snr**0.5 * rng.standard_normal(rows), u[lags - 1 :], g


def low_order(rng, lags=200):
    """One to three real poles behind a delay of up to ten steps."""
    g = signal.lfilter([1], np.poly(rng.uniform(0.3, 0.9, rng.integers(1, 4))), np.eye(1, lags, rng.integers(11))[0])
    return g / np.linalg.norm(g) * rng.choice([-1, 1])


def resonant(rng, lags=400):
    k = np.arange(lags)
    return rng.uniform(0.93, 0.98) ** k * np.sin(rng.uniform(0.3, 2) * k)


def coloured(rng, rows, phi):
    return signal.lfilter([(1 - phi**2) ** 0.5], [1, -phi], rng.standard_normal(rows + 200))[200:]


X = np.arange(1, 2049) / 2048
PLACES = np.array([10, 13, 15, 23, 25, 40, 44, 65, 76, 78, 81])[:, None] / 100
JUMPS = np.array([4, -5, 3, -4, 5, -4.2, 2.1, 4.3, -3.1, 2.1, -4.2])
HEIGHTS = np.array([4, 5, 3, 4, 5, 4.2, 2.1, 4.3, 3.1, 5.1, 4.2])
WIDTHS = np.array([5, 5, 6, 10, 10, 30, 10, 10, 5, 8, 5])[:, None] / 1000
CURVES = {
    "Blocks": JUMPS @ (X > PLACES),
    "Bumps": HEIGHTS @ (1 + np.abs(X - PLACES) / WIDTHS) ** -4,
    "HeaviSine": 4 * np.sin(4 * np.pi * X) - np.sign(X - 0.3) - np.sign(0.72 - X),
    "Doppler": np.sqrt(X * (1 - X)) * np.sin(2.1 * np.pi / (X + 0.05)),
}
