"""Acoustics: recover a simulated room's response, 4,000 taps at 8 kHz, from five seconds of coloured sound."""

import numpy as np
from scipy import signal

import ssmikf

rng, rate, taps = np.random.default_rng(0), 8000, 4000
room = 0.1 * rng.standard_normal(taps) * 10 ** (-3 * np.arange(taps) / rate / 0.4)  # 60 dB in 0.4 s
room[0] = 0.3
sound = signal.lfilter([1], [1, -0.9], rng.standard_normal(5 * rate))
recording = signal.fftconvolve(sound, room)[: len(sound)] + 0.1 * rng.standard_normal(len(sound))

res = ssmikf.FIR(recording, sound, taps - 1, kernel="di", noise="white", initial="pw").fit()
estimate = res.impulse_responses(taps - 1)
print(f"error {np.linalg.norm(estimate - room) / np.linalg.norm(room):.1%}, by the {res.engine} engine")
print(f"reverberation time {np.log(1e6) / res.kernels['u'].values['beta'] / rate:.2f} s, and truly 0.40 s")
