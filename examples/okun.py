"""Okun's law: how US unemployment responds to GDP growth, 1959 to 2009."""

import pandas as pd
from statsmodels.datasets import macrodata

import ssmikf

data = macrodata.load_pandas().data
data.index = pd.period_range("1959Q1", periods=len(data), freq="Q")
unemployment = data["unemp"].diff().rename("unemp_change")
growth = 100 * data["realgdp"].pct_change().rename("gdp_growth")

res = ssmikf.FIR(unemployment, growth, lags=8).fit()
print(res.summary())
print(res.get_impulse_response().to_dataframe().round(3))
