"""A clipped actuator, with and without a static curve; and how often the check for a curve speaks."""

import argparse
import time
import warnings

import numpy as np
from scipy import signal

import ssmikf


def record(rng, pole, memory, sd, limit=0.8):
    """Return 500 rows of a second-order plant behind a clipped input. `sd` is the noise's over the signal's."""
    u = signal.lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.standard_normal(700))
    y = signal.lfilter([0, 1], np.poly([pole, pole / 2]), np.clip(u, -limit, limit))
    return (y + sd * y.std() * rng.standard_normal(700))[200:], u[200:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=[1000, 1016])
    warnings.simplefilter("ignore")
    table = []
    for seed in range(*parser.parse_args().seeds):
        rng = np.random.default_rng(seed)
        plant = rng.uniform(0.5, 0.9), rng.choice([0, 0.8])
        y, u = record(rng, *plant, 0.05)
        clean, v = record(rng, *plant, 0.0)
        linear = ssmikf.FIR(y, u).fit()
        start = time.process_time()
        curved = ssmikf.FIR(y, u, nonlinear="input").fit()
        seconds = time.process_time() - start
        fits = [
            100 * (1 - np.std((res.get_response(v).estimate.values - clean)[100:]) / clean[100:].std())
            for res in (linear, curved)
        ]
        unclipped = ssmikf.FIR(*record(rng, *plant, 0.05, np.inf)).fit()
        table.append([*fits, seconds, *("nonlinear" in res.checks.check.values for res in (linear, unclipped))])
    linear, curved, seconds, found, false = np.transpose(table)
    print(
        f"median fit {np.median(linear):.1f}% linear, {np.median(curved):.1f}% with a curve (least {curved.min():.1f}%)"
    )
    print(f"{np.median(seconds):.2f} s; warns of {found.mean():.0%} of clipped records, {false.mean():.0%} of linear")


if __name__ == "__main__":
    main()
