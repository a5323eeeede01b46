"""MIDAS regression: quarterly growth on a monthly indicator, with a tap for each month.

The data are simulated, so that the estimate can be set beside the truth.
"""

import numpy as np
import pandas as pd
from scipy import signal

import ssmikf

rng = np.random.default_rng(0)
months = pd.period_range("1975-01", "2024-12", freq="M")
orders = pd.Series(signal.lfilter([1], [1, -0.5], rng.standard_normal(len(months))), months, name="orders")
truth = 0.2 * np.arange(1, 25) * 0.6 ** np.arange(24)
monthly = pd.Series(0.2 + signal.lfilter(truth, 1, orders) + 0.3 * rng.standard_normal(len(months)), months)
growth = monthly.groupby(months.asfreq("Q")).sum().rename("growth")

res = ssmikf.FIR(growth[:"2023"], orders, aggregate="sum").fit()
print(res.summary())
response = res.get_impulse_response().sel(input="orders", drop=True).to_pandas()
print(response[:8].assign(truth=truth[:8]).round(3))

# The indicator is known for 2024, so these are nowcasts of its four quarters.
print(res.get_forecast(4).summary_frame().assign(actual=growth["2024":]).round(2))
