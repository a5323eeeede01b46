"""Hydrology: a simulated well is read every few weeks, while rain and evaporation are daily."""

import numpy as np
import pandas as pd
from scipy import signal, stats

import ssmikf

rng, days = np.random.default_rng(0), pd.date_range("2005", "2020")
rain = pd.Series(rng.gamma(0.4, 5, len(days)), days, name="rain")
season = 1.5 - 1.3 * np.cos(2 * np.pi * days.day_of_year / 365)
evaporation = pd.Series(season * rng.gamma(8, 1 / 8, len(days)), days, name="evaporation")
response = 0.4 * stats.gamma.pdf(np.arange(400), 1.5, scale=30)
head = pd.Series(12 + signal.lfilter(response, 1, rain - 0.9 * evaporation), days, name="head")
visits = 400 + np.cumsum(rng.integers(7, 21, 360))
head = head.iloc[visits] + 0.03 * rng.standard_normal(len(visits))

res = ssmikf.FIR(head[:"2015"], [rain, evaporation]).fit()
print(res.summary())
print("The true gains are 0.40 and -0.36 m for each mm a day.")
later = head["2016":]
error = res.predict(later.index[0], later.index[-1])[later.index] - later
print(f"held-out error {error.std():.3f} m, where the head varies by {later.std():.3f} m")
