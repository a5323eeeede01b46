"""`fit_many` beside a loop over `FIR`: channels that share one input, with 5,000 rows, 100 lags and TC.

The loop's time is scaled up from a sample of the channels.
"""

import argparse
import time

import numpy as np
import xarray as xr
from scipy import signal
from timing import machine

import ssmikf


def simulate(count, order, rng):
    """Return outputs with responses and noises of their own, of which a tenth do not respond, and their input."""
    u = rng.standard_normal(5300)
    k = np.arange(300)
    size, pole, turn = rng.uniform([-3, 0.5, 0], [1, 0.96, 0.5], (count, 3)).T[:, :, None]
    responses = np.exp(size) * pole**k * np.cos(turn * k) * (rng.random((count, 1)) > 0.1)
    y = signal.fftconvolve(u[None], responses, axes=1)[:, 300:5300]
    y += [signal.lfilter([1], [1, -a], rng.standard_normal(5000)) for a in order * rng.uniform(0, 0.9, count)]
    return xr.DataArray(y, dims=["channel", "time"]), u[300:]


def compare(count, sample, order, seed):
    """Print the times and the differences under noise of one order."""
    y, u = simulate(count, order, np.random.default_rng(seed))
    options = {"lags": 100, "kernel": "tc", "noise": order}

    def loop(y):
        return [ssmikf.FIR(each, u, **options).fit().get_impulse_response() for each in y.values]

    loop(y[:2])  # compiles
    start = time.process_time()
    together = ssmikf.fit_many(y, u, **options)
    middle = time.process_time()
    apart = loop(y[:sample])
    ours = middle - start
    theirs = (time.process_time() - middle) * count / len(apart)
    print(f"noise={order}: fit_many {ours:.1f} CPU seconds, a loop {theirs:.1f}: {theirs / ours:.1f}x")
    apart = xr.concat(apart, "channel")
    for name in "estimate", "sd":
        gaps = abs(together[name][:sample] - apart[name]).max(["input", "lag"]) / apart.sd.max(["input", "lag"])
        quantiles = gaps.quantile([0.5, 0.99, 1]).values.round(3)
        print(f"  difference in {name} over the largest sd; median, 99%, worst: {quantiles}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, default=2000)
    parser.add_argument("--sample", type=int, default=250)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(machine())
    for order in 0, 1:
        compare(arguments.channels, arguments.sample, order, arguments.seed)


if __name__ == "__main__":
    main()
