"""How the default bands cover the tap at lag 0 when the noise grows with the input, beside least squares with HAC."""

import argparse
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import signal
from signals import coloured
from statsmodels.tsa.tsatools import lagmat

import ssmikf

G = 0.3 * 0.7 ** np.arange(40)
ROWS = 400
INPUTS = {
    "white": lambda rng: rng.standard_normal(ROWS),
    "slow": lambda rng: coloured(rng, ROWS, 0.8),
    "rare events": lambda rng: rng.exponential(3, ROWS) * (rng.random(ROWS) < 0.1),
}


def score(kind, growth, seed):
    rng = np.random.default_rng([16, seed])
    u = INPUTS[kind](rng)
    y = signal.lfilter(G, 1, u) + 0.1 * (1 + growth * np.abs(u) / u.std()) * rng.standard_normal(ROWS)
    with warnings.catch_warnings(action="ignore"):
        res = ssmikf.FIR(y, u).fit()
    band = res.get_impulse_response().isel(input=0).sel(lag=0)
    ols = sm.OLS(y, sm.add_constant(lagmat(u, 12, original="in"))).fit(cov_type="HAC", cov_kwds={"maxlags": 5})
    lower, upper = ols.conf_int()[1]
    return {
        "input": kind,
        "growth": growth,
        "covered": 100.0 * (band.lower <= G[0] <= band.upper).item(),
        "HAC covered": 100.0 * (lower <= G[0] <= upper),
        "half-width": (band.upper - band.lower).item() / 2,
        "HAC half-width": (upper - lower) / 2,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=1000)
    parser.add_argument("--count", type=int, default=200)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    table = pd.DataFrame(score(kind, growth, seed) for kind in INPUTS for growth in (0, 2) for seed in seeds)
    print(table.groupby(["growth", "input"], sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
