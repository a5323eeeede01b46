"""Frequency-domain, periodic and complex fits with no settings, beside plain spectral division.

python examples/compare/measurements.py [frequency] [coloured] [period] [complex] [turned] [--records N] [--first SEED]

An error is that of the frequency response at the excited lines, over that of division. "in time" is a fit of the real
record with its true past given, and "apart" is the distance from that fit, in the same unit.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scenarios import PLANTS, coloured
from scipy import fft, signal

from ssmikf import FIR

PERIOD = 512
PERIODS = 2
KINDS = "first order", "second order", "inverse response", "two echoes", "resonance", "data bank"


def plant(rng, kind):
    """A response that dies away within a few periods."""
    while (
        len(g := PLANTS[kind](rng, PERIOD // 4)) > 3 * PERIOD and np.abs(g[3 * PERIOD :]).sum() > 1e-3 * np.abs(g).sum()
    ):
        pass
    return g[: 3 * PERIOD]


def transform(taps, frequencies):
    return np.exp(-2j * np.pi * np.outer(frequencies, np.arange(len(taps)))) @ taps


def multisine(seed, colour=0.0):
    """Return a steady record, its plant and its lines: all, those of a low band, or a logarithmic choice."""
    rng = np.random.default_rng([17, seed])
    g = plant(rng, KINDS[seed % len(KINDS)])
    grids = np.arange(1, PERIOD // 2), np.arange(1, PERIOD // 5), np.unique(np.geomspace(1, 250, 90).astype(int))
    lines = grids[seed // len(KINDS) % 3]
    spectrum = np.zeros(PERIOD // 2 + 1, complex)
    spectrum[lines] = np.exp(2j * np.pi * rng.random(len(lines)))
    u = np.tile(fft.irfft(spectrum), PERIODS + 4)
    y = signal.lfilter(g, 1, u)[4 * PERIOD :]
    sd = y.std() * 10 ** rng.uniform(-1.5, -0.3)
    return y + sd * coloured(rng, y, colour), u[4 * PERIOD :], g, lines


def divided(y, u, lines):
    return fft.fft(y.reshape(-1, PERIOD).mean(axis=0))[lines] / fft.fft(u[:PERIOD])[lines]


def response(res, frequencies):
    found = res.get_frequency_response(frequencies, conditional=True).isel(input=0)
    return (found.estimate * np.exp(1j * found.phase)).values


def scores(res, g, frequencies, division, unexcited=()):
    """Return the error, and how often the bands of magnitudes, and of the taps that matter, hold the truth."""
    truth = transform(g, frequencies)
    row = {"error": np.linalg.norm(response(res, frequencies) - truth) / np.linalg.norm(division - truth)}
    for name, grid in ("covers lines", frequencies), ("covers others", unexcited):
        if len(grid):
            band = res.get_frequency_response(grid).isel(input=0)
            size = np.abs(transform(g, grid))
            row[name] = np.mean((band.lower.values <= size) & (size <= band.upper.values))
    lags = np.flatnonzero(np.abs(g) > 0.02 * np.abs(g).max())
    band = res.get_impulse_response().isel(input=0).reindex(lag=lags, fill_value=0)
    parts = (np.real, np.imag)[: 1 + np.iscomplexobj(g)]
    inside = [(part(band.lower.values) <= part(g[lags])) & (part(g[lags]) <= part(band.upper.values)) for part in parts]
    return row | {"covers taps": np.mean(inside)}


def from_lines(y, u, lines):
    return FIR.from_frequency_response(lines / PERIOD, divided(y, u, lines)).fit()


def periodic(y, u, lines):
    return FIR(y, u, period=PERIOD).fit()


def real_case(seed, fit, colour=0.0):
    y, u, g, lines = multisine(seed, colour)
    frequencies = lines / PERIOD
    division = divided(y, u, lines)
    res = fit(y, u, lines)
    row = scores(res, g, frequencies, division, np.setdiff1d(np.arange(PERIOD // 2), lines) / PERIOD)
    known = pd.Series(np.tile(u[:PERIOD], PERIODS + 4), np.arange(-4 * PERIOD, len(y)))
    theirs = response(FIR(pd.Series(y), known).fit(), frequencies)
    unit = np.linalg.norm(division - transform(g, frequencies))
    apart = np.linalg.norm(response(res, frequencies) - theirs) / unit
    return row | {"in time": np.linalg.norm(theirs - transform(g, frequencies)) / unit, "apart": apart}


def complex_case(seed):
    """A rough channel, a few paths, or a plant off its carrier."""
    rng = np.random.default_rng([18, seed])
    noise = rng.standard_normal((PERIODS * PERIOD + 40, 2)) @ [1, 1j]
    if seed % 3 == 0:
        g = np.pad(noise[-40:] * np.exp(-np.arange(40) / rng.uniform(2, 8)), (rng.integers(20), 0))
    elif seed % 3 == 1:
        g = sum(gain * np.sinc(np.arange(60) - rng.uniform(8, 30)) for gain in noise[-3:]) * np.hanning(60)
    else:
        g = plant(rng, KINDS[seed // 3 % len(KINDS)])
        g = g * np.exp(1j * (rng.uniform(0, 7) + rng.uniform(-0.5, 0.5) * np.arange(len(g))))
    # A flat spectrum, repeated, is the best case for division.
    u = np.tile(fft.ifft(1j ** rng.integers(4, size=PERIOD)), PERIODS + 4)
    y = signal.lfilter(g, 1, u)[4 * PERIOD :]
    y = y + y.std() * 10 ** rng.uniform(-1.5, -0.5) * noise[:-40]
    u = u[4 * PERIOD :]
    lines = np.arange(1 - PERIOD // 2, PERIOD // 2)
    return scores(FIR(y, u, period=PERIOD).fit(), g, lines / PERIOD, divided(y, u, lines))


def turned_case(seed):
    """A real plant under a complex input and a turn of phase. "in time" has the two parts as real records."""
    rng = np.random.default_rng([19, seed])
    g = plant(rng, KINDS[seed % len(KINDS)])
    u = np.tile(fft.ifft(1j ** rng.integers(4, size=PERIOD)), PERIODS + 4)
    y = signal.lfilter(g, 1, u)[4 * PERIOD :]
    y = y + y.std() * 10 ** rng.uniform(-1.5, -0.5) * (rng.standard_normal((len(y), 2)) @ [1, 1j])
    u = u[4 * PERIOD :]
    lines = np.arange(1, PERIOD // 2)
    turn = np.exp(2j * np.pi * rng.random())
    truth = transform(g, lines / PERIOD)
    ours = response(FIR(turn * y, u, period=PERIOD).fit(), lines / PERIOD) / turn
    theirs = response(FIR.from_records([(y.real, u.real), (y.imag, u.imag)], period=PERIOD).fit(), lines / PERIOD)
    distances = np.linalg.norm([ours - truth, theirs - truth, ours - theirs], axis=1)
    return dict(zip(["error", "in time", "apart"], distances / np.linalg.norm(divided(y, u, lines) - truth)))


CASES = {
    "frequency": lambda seed: real_case(seed, from_lines),
    "coloured": lambda seed: real_case(seed, from_lines, 0.8),
    "period": lambda seed: real_case(seed, periodic),
    "complex": complex_case,
    "turned": turned_case,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(CASES))
    parser.add_argument("--records", type=int, default=18)
    parser.add_argument("--first", type=int, default=900)
    parser.add_argument("--each", action="store_true", help="print every record")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in given.parts:
        start = time.process_time()
        table = pd.DataFrame({seed: CASES[part](seed) for seed in range(given.first, given.first + given.records)}).T
        table = pd.concat([table[: len(table) * given.each], table.agg(["mean", "median", "min", "max"])])
        print(f"{part}, in {time.process_time() - start:.0f} s\n{table.to_string(float_format='{:.2f}'.format)}")
