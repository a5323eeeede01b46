"""Long responses with bands: told the window and kernel, with no settings, and under sweeps, speech and music.

There are ten rows for each lag. The input's past is unknown, or with --rest the plant starts from rest.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import signal
from scipy.io import wavfile
from signals import INPUTS, long_record
from timing import machine

import ssmikf


def sweep(rng, rows):
    """The sweep that rooms are measured with: ten octaves at an even pace, and then silence."""
    played = np.arange(rows * 9 // 10)
    return np.pad(signal.chirp(played, 0.00045, len(played), 0.45, "logarithmic", phi=-90), (0, rows - len(played)))


def cpu(job, repeats):
    """Return the least CPU seconds of some runs, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
    return min(times), result


def taps(y, u, *lags, **options):
    with warnings.catch_warnings(action="ignore"):  # that a sound leaves some frequencies out
        return ssmikf.FIR(y, u, *lags, **options).fit().get_impulse_response().estimate.values[0]


def measure(kind, lags, rest, repeats):
    """Return the seconds of a convolution, a told fit and one with no settings, and the two fits' errors."""
    y, u, g = long_record(kind, lags, rest=rest)
    options = {"kernel": "dc", "noise": "white", "initial": "pw" if rest else "auto"}
    convolution = cpu(lambda: signal.fftconvolve(u, g), 3)[0]
    told, one = cpu(lambda: taps(y, u, lags - 1, **options), repeats)
    automatic, other = cpu(lambda: taps(y, u), repeats)
    errors = [np.linalg.norm(np.pad(each, (0, lags))[:lags] - g) / np.linalg.norm(g) for each in (one, other)]
    return convolution, told, automatic, errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lags", type=int, nargs="+", default=[20_000])
    parser.add_argument("--inputs", nargs="+", default=["sweep"], help="beside white; speech and music need --data")
    parser.add_argument("--data", type=Path, help="the folder of speech_16k.wav and music_44k.wav")
    parser.add_argument("--rest", action="store_true")
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    INPUTS["sweep"] = sweep
    for name, file in {"speech": "speech_16k.wav", "music": "music_44k.wav"}.items() if arguments.data else ():
        sound = wavfile.read(arguments.data / file)[1] / 2**15
        INPUTS[name] = lambda rng, rows, sound=sound: np.resize(sound, rows)
    print(machine())
    measure("AR(1)", 5000, arguments.rest, 1)  # compile
    print("| input | lags | told, s | in convolutions | over white | no settings, over told | errors |")
    print(f"{'|---' * 7}|")
    for lags in arguments.lags:
        for kind in dict.fromkeys(["white", *arguments.inputs]):
            convolution, told, automatic, errors = measure(kind, lags, arguments.rest, arguments.repeats)
            if kind == "white":
                white = told
            ratios = f"{told / convolution:.0f} | {told / white:.1f} | {automatic / told:.1f}"
            print(f"| {kind} | {lags:,} | {told:.2f} | {ratios} | {errors[0]:.1%}, {errors[1]:.1%} |", flush=True)
