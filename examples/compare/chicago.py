"""Temperature and deaths in Chicago, lags 0 to 21, beside R's dlnm and mgcv under the same seasonal control."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import ssmikf
from ssmikf.data.curves import basis

AT = np.arange(-20, 31, 5)
FOLDS = 3


def controls(data, yearly):
    """Return the days of the week, and a natural spline in time with so many degrees of freedom a year."""
    time = np.linspace(0, 1, len(data))
    spline = basis(np.linspace(0, 1, max(round(yearly * len(data) / 365.25), 1) + 1), time)[:, 1:]
    days = pd.get_dummies(data.dow, drop_first=True, dtype=float)
    return pd.DataFrame(np.hstack([spline, days]), data.index).add_prefix("x")


def fit(death, data, yearly=7):
    options = {"family": "poisson", "noise": "white", "nonlinear": "surface"}
    return ssmikf.FIR(death, data.temp, 21, exog=controls(data, yearly), **options).fit()


def risks(res):
    return res.get_relative_risk(at=AT, reference=21, cumulative=True).isel(lag=-1, drop=True).to_pandas()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="chicagoNMMAPS from R's dlnm, as CSV")
    parser.add_argument("--rscript", default="Rscript")
    arguments = parser.parse_args()
    data = pd.read_csv(arguments.file, index_col="date", parse_dates=True)
    folds = np.arange(len(data)) // 7 % FOLDS
    curves = {yearly: risks(fit(data.death, data, yearly)) for yearly in (0, 4, 7, 12)}
    print(pd.DataFrame({yearly: each.estimate for yearly, each in curves.items()}).round(2), flush=True)
    means = np.full(len(data), np.nan)
    start = time.process_time()
    for fold in range(FOLDS):
        means[folds == fold] = fit(data.death.mask(folds == fold), data).fittedvalues[folds == fold]
    seconds = (time.process_time() - start) / FOLDS
    with tempfile.TemporaryDirectory() as folder:
        controls(data, 7).assign(death=data.death, temp=data.temp, fold=folds).to_csv(Path(folder) / "table.csv")
        subprocess.run([arguments.rscript, Path(__file__).with_suffix(".R"), folder], check=True)
        dlnm = pd.read_csv(Path(folder) / "dlnm.csv", index_col="value")
        mgcv = pd.read_csv(Path(folder) / "mgcv.csv")
    ours = curves[7].drop(columns="sd")
    print(ours.T.round(3).to_string())
    for (aic, knots), theirs in dlnm.groupby(["aic", "knots"]):
        apart = theirs.index[(theirs.lower.values > ours.upper.values) | (theirs.upper.values < ours.lower.values)]
        print(f"dlnm with knots at the percentiles {knots}: AIC {aic:.0f}, bands apart at {apart.tolist()}")
        print(theirs[ours.columns].T.round(3).to_string())
    for name, each, taken in ("ssmikf", means, seconds), ("mgcv", mgcv.means.values, mgcv.seconds.mean()):
        deviances = 2 * special.kl_div(data.death, each)
        calm = deviances.drop(data.loc["1995-07-13":"1995-07-20"].index)
        print(f"{name}: held-out deviance {deviances.sum():.0f}, {calm.sum():.0f} without the heat wave; {taken:.2f} s")


if __name__ == "__main__":
    main()
