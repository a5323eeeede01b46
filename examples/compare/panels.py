"""Panels of 500 units of 30 rows, whose levels follow their inputs': the time of a default fit, and its coverage."""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy import signal

import ssmikf

K = np.arange(60)
RESPONSES = 0.4 * 0.6**K, 0.15 * K * 0.65**K, 0.5 * 0.75**K * np.cos(0.8 * K), np.append([0, 0, 0], 0.5 * 0.5 ** K[:-3])
CASES = {  # the input's autocorrelation, the noise's, and the sd of its innovations
    "white": (0.0, 0.0, 1.0),
    "slow input": (0.8, 0.0, 1.0),
    "AR noise": (0.5, 0.6, 1.0),
    "precise": (0.5, 0.0, 0.05),
    "counts": (0.5, 0.0, 0.0),
}


def panel(seed, response, case, units=500, rows=30):
    """Return the output and the input, cut from the end of longer runs."""
    memory, colour, sd = CASES[case]
    rng = np.random.default_rng(seed)
    levels = rng.standard_normal((units, 1))
    u = levels + signal.lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.standard_normal((units, rows + 100)))
    y = signal.lfilter(response, [1], u) + signal.lfilter([sd], [1, -colour], rng.standard_normal(u.shape))
    y = y + 3 * levels if sd else rng.poisson(np.exp(y + 0.5 * levels + 1))
    index = pd.MultiIndex.from_product([range(units), range(rows)], names=["unit", "time"])
    return [pd.Series(each[:, -rows:].ravel(), index, name=name) for name, each in (("y", y), ("u", u))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=[1000, 1060])
    parser.add_argument("--cases", nargs="+", default=list(CASES))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for case in arguments.cases:
        family = "poisson" if case == "counts" else "gaussian"
        table = []
        for seed in range(*arguments.seeds):
            g = RESPONSES[seed % len(RESPONSES)] / (3 if case == "counts" else 1)
            y, u = panel(seed, g, case)
            start = time.process_time()
            res = ssmikf.FIR(y, u, groups="unit", family=family).fit()
            taps = res.get_impulse_response().isel(input=0, lag=slice(10))
            seconds = time.process_time() - start
            gain = res.get_gain()
            true = g[: taps.sizes["lag"]]
            covered = ((taps.lower <= true) & (true <= taps.upper)).mean().item()
            table.append([seconds, covered, (gain.lower <= g.sum()).item() and (g.sum() <= gain.upper).item()])
        seconds, taps, gains = np.transpose(table)
        print(
            f"{case:11} {np.median(seconds):.2f} s; covers {taps.mean():.0%} of lags 0-9, {gains.mean():.0%} of gains"
        )


if __name__ == "__main__":
    main()
