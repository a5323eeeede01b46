"""Acoustics: recover a simulated room's response, 4,000 taps at 8 kHz, from five seconds of coloured sound."""

import numpy as np
import pandas as pd
from scipy import signal

import ssmikf

rng = np.random.default_rng(0)
rate = 8000
room = 0.1 * rng.standard_normal(4000) * 10 ** (-3 * np.arange(4000) / rate / 0.4)  # 60 dB in 0.4 s
room[0] = 0.3
time = pd.Index(np.arange(5 * rate) / rate, name="time_s")
sound = pd.Series(signal.lfilter([1], [1, -0.9], rng.standard_normal(len(time))), time)
recording = pd.Series(signal.fftconvolve(sound, room)[: len(time)] + 0.1 * rng.standard_normal(len(time)), time)

res = ssmikf.FIR(recording, sound).fit()
estimate = res.impulse_responses(len(room) - 1)
print(f"error {np.linalg.norm(estimate - room) / np.linalg.norm(room):.1%}, by the {res.engine} engine")
t20 = res.get_reverberation().squeeze()
print(f"reverberation time {t20.estimate:.3f} s, from {t20.lower:.3f} to {t20.upper:.3f}; the envelope's is 0.4 s")
