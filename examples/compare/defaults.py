"""How accurate `FIR(y, u).fit()` is with no settings, and how often its 95% bands cover the truth."""

import argparse
import itertools
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy import signal
from signals import coloured, low_order, resonant
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import ssmikf
from ssmikf import databank

AHEAD = 20


def simulate(family, phi, number):
    """Return y and u, with AHEAD rows to forecast, and the true response from lag 0."""
    rng = np.random.default_rng([5, number])
    if family in databank.COLLECTIONS:
        kind = databank.COLLECTIONS[family]
        g, rows, snr = np.append(0, databank.experiment(family, number, seed=1).whole), kind.rows, kind.snr
    else:
        g, rows, snr = {"low order": low_order, "resonant": resonant}[family](rng), 400, 10 if "low" in family else 3
    u = rng.standard_normal(rows + AHEAD + len(g) - 1)
    y = signal.fftconvolve(u, g, "valid")
    return y + y.std() / snr**0.5 * coloured(rng, len(y), phi), u[len(g) - 1 :], g


def score(task):
    family, phi, _ = task
    y, u, g = simulate(*task)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        res = ssmikf.FIR(y[:-AHEAD], u[:-AHEAD]).fit()
    # Taps beyond the chosen window count as zero, with no band.
    bands = res.get_impulse_response().isel(input=0).reindex(lag=range(len(g)), fill_value=0)
    n = databank.COLLECTIONS[family].lags if family in databank.COLLECTIONS else 100
    large = (np.abs(g) > 0.01 * np.abs(g).max()) & (np.arange(len(g)) <= n)
    gain, limits = res.get_gain().isel(input=0), res.get_forecast(AHEAD, inputs=u[-AHEAD:]).conf_int()
    options = {"kernel": "ssmis2", "noise": "white", "trend": "n", "initial": "pw"}
    paper = ssmikf.FIR(y[:-AHEAD], u[:-AHEAD], range(1, n + 1), **options).fit()
    return {
        "family": family,
        "noise": f"AR({phi})" if phi else "white",
        "fit": databank.fit(g[1 : n + 1], res.impulse_responses(n)[1:]),
        "ssmis2, pw": databank.fit(g[1 : n + 1], paper.impulse_responses(n)[1:]),
        "taps": 100 * ((bands.lower <= g) & (g <= bands.upper)).values[large].mean(),
        "gains": 100.0 * (gain.lower <= g.sum() <= gain.upper).item(),
        "forecasts": 100 * ((limits[:, 0] <= y[-AHEAD:]) & (y[-AHEAD:] <= limits[:, 1])).mean(),
        "warned": 100.0 * bool(caught),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", type=int, default=400, help="in each family")
    parser.add_argument("--families", nargs="+", default=[*databank.COLLECTIONS, "low order", "resonant"])
    arguments = parser.parse_args()
    tasks = list(itertools.product(arguments.families, [0, 0.9], range(arguments.systems)))
    score(tasks[0])  # compile once, before the workers start
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        table = pd.DataFrame(tqdm(pool.map(score, tasks, chunksize=2), total=len(tasks), disable=None))
    groups = table.groupby(["noise", "family"], sort=False)
    medians = groups[["fit", "ssmis2, pw"]].median().add_suffix(" (median)")
    print(groups.mean().join(medians).join(groups.taps.sem().rename("taps (standard error)")).round(1).to_string())


if __name__ == "__main__":
    main()
