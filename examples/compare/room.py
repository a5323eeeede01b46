"""A measured stereo room, recovered with no settings from a sweep and from music, beside regularized division.

Each recording has white noise 30 dB down. The time covers both channels and the summary, after a run that compiles.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import fft, signal
from scipy.io import wavfile
from timing import machine

import ssmikf

RATE = 44_100


def record(played, room, rng):
    heard = signal.fftconvolve(played[:, None], room, axes=0)[: len(played)]
    return heard + heard.std(axis=0) * 10**-1.5 * rng.standard_normal(heard.shape)


def error(taps, room):
    return np.linalg.norm(taps - room) / np.linalg.norm(room)


def division(played, heard, room):
    """Return the error at the best ridge, which only the truth can choose."""
    size = fft.next_fast_len(len(played) + len(room), real=True)
    source = fft.rfft(played, size)[:, None]
    cross = fft.rfft(heard, size, axis=0) * source.conj()
    power = np.abs(source) ** 2
    ridges = np.logspace(-6, 0, 13) * power.mean()
    return min(error(fft.irfft(cross / (power + ridge), size, axis=0)[: len(room)], room) for ridge in ridges)


def fit(played, heard):
    times = pd.Index(np.arange(len(played)) / RATE, name="time_s")
    with warnings.catch_warnings(action="ignore"):  # that neither sound reaches the highest frequencies
        res = ssmikf.FIR(pd.DataFrame(heard, times).add_prefix("ear"), pd.Series(played, times, name="sound")).fit()
    res.summary()
    return res


def reverberation(room):
    """Return T20 by Schroeder's integral."""
    decay = 10 * np.log10(np.cumsum(room[::-1] ** 2)[::-1] / (room @ room))
    lags = np.flatnonzero((decay < -5) & (decay > -25))
    return -60 / np.polyfit(lags, decay[lags], 1)[0] / RATE


def report(name, played, room, rng):
    heard = record(played, room, rng)
    clocks = time.perf_counter(), time.process_time()
    res = fit(played, heard)
    wall, cpu = time.perf_counter() - clocks[0], time.process_time() - clocks[1]
    band = res.get_impulse_response().squeeze("input").reindex(lag=range(len(room))).fillna(0).transpose("lag", ...)
    inside = (band.lower.values <= room) & (room <= band.upper.values)
    print(
        f"{name}: {wall:.1f} s ({cpu:.1f} of CPU), error {error(band.estimate.values, room):.1%} against division's "
        f"{division(played, heard, room):.1%}; bands cover {inside.mean():.1%} of taps, and "
        f"{inside[-RATE // 4 :].mean():.1%} in the last quarter second"
    )
    for (_, row), truth in zip(res.get_reverberation().to_dataframe().iterrows(), room.T):
        print(f"  T20 {row.estimate:.3f} s ({row.lower:.3f} to {row.upper:.3f}), truly {reverberation(truth):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of room_ir_44k.wav and music_44k.wav")
    parser.add_argument("--sounds", nargs="+", default=["sweep", "music"], choices=["sweep", "music"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    room = wavfile.read(arguments.data / "room_ir_44k.wav")[1].astype(float)
    sweep = signal.chirp(np.arange(5 * RATE) / RATE, 20, 5, 20_000, "logarithmic", phi=-90)
    sounds = {
        "sweep": np.pad(sweep, (0, len(room))),
        "music": wavfile.read(arguments.data / "music_44k.wav")[1] / 2**15,
    }
    rng = np.random.default_rng(arguments.seed)
    print(machine())
    fit(white := rng.standard_normal(60_000), record(white, room[:, :1], rng))
    for name in arguments.sounds:
        report(name, sounds[name], room, rng)
