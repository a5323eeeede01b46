"""Recover a measured room response from speech played through it, at 30 dB, beside spectral division."""

import argparse

import numpy as np
from scipy import fft, signal
from scipy.io import wavfile
from timing import machine, seconds

import ssmikf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("speech", help="a mono WAV file")
parser.add_argument("room", help="a mono WAV file of the response, at the same rate")
speech, room = (wavfile.read(path)[1].astype(float) for path in vars(parser.parse_args()).values())
whole = signal.fftconvolve(speech, room)
whole += whole[: len(speech)].std() * 10**-1.5 * np.random.default_rng(0).standard_normal(len(whole))
played = np.pad(speech, (0, len(room) - 1))  # division needs the tail too, so both methods get it


def error(estimate):
    return np.linalg.norm(estimate[: len(room)] - room) / np.linalg.norm(room)


def fit():
    return ssmikf.FIR(whole, played, len(room) - 1, kernel="dc", noise="white", initial="pw").fit()


print(machine())
fit()  # compile
time, res = seconds(fit)
print(f"ssmikf: error {error(res.impulse_responses(len(room))):.2%} in {time:.1f} s")
print(f"its conditional bands: {seconds(lambda: res.get_impulse_response(conditional=True), 1e-9)[0]:.1f} s more")
source, heard = fft.rfft(played), fft.rfft(whole)
power = np.abs(source) ** 2
errors = [
    error(fft.irfft(heard * source.conj() / (power + r * power.mean()), len(whole))) for r in np.logspace(-7, 0, 29)
]
print(f"spectral division at its best ridge: error {min(errors):.2%}")
