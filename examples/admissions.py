"""Counts: simulated hospital admissions follow dust over several days, and heat, the season and the weekday."""

import numpy as np
import pandas as pd
from scipy import signal

import ssmikf
from ssmikf.terms import Categorical, Lags, Seasonal, Smooth

rng, days = np.random.default_rng(1), pd.date_range("2015", periods=2000)
winter = np.cos(2 * np.pi * days.day_of_year / 365).to_numpy()
dust = pd.Series(30 + 5 * winter + signal.lfilter([8], [1, -0.5], rng.standard_normal(2000)), days, name="dust")
heat = pd.Series(12 - 9 * winter + 4 * rng.standard_normal(2000), days, name="heat")
weekday = pd.Series(days.day_name(), days, name="weekday")
response = 0.001 * 0.75 ** np.arange(15)
rate = (
    4
    + signal.lfilter(response, 1, dust)
    + 0.001 * (heat - 15).clip(0) ** 2
    + 0.15 * winter
    - 0.1 * (days.day_of_week > 4)
)
admissions = pd.Series(rng.poisson(np.exp(rate)), days, name="admissions")

res = ssmikf.Additive(
    admissions, [Lags(dust, 14), Smooth(heat), Seasonal(365, 2), Categorical(weekday)], "poisson"
).fit()
print(res.summary())
risk = res.get_relative_risk(10, cumulative=True).isel(input=0, lag=-1)
print(f"relative risk for +10 of dust: {risk.estimate:.3f} ({risk.lower:.3f} to {risk.upper:.3f})")
print(f"and truly {np.exp(10 * response.sum()):.3f}")
