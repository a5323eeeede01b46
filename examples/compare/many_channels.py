"""`fit_many` beside a loop over `FIR`: channels that share one input, with 5,000 rows, 100 lags and TC."""

import argparse
import time

import numpy as np
import xarray as xr
from scipy import signal
from timing import machine

import ssmikf

OPTIONS = {"lags": 100, "kernel": "tc", "noise": "white"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, default=2000)
    count, rng, k = parser.parse_args().channels, np.random.default_rng(0), np.arange(300)
    u, (size, pole, turn) = (
        rng.standard_normal(5300),
        rng.uniform([-3, 0.5, 0], [1, 0.96, 0.5], (count, 3)).T[:, :, None],
    )
    y = signal.fftconvolve(u[None], np.exp(size) * pole**k * np.cos(turn * k), axes=1)[:, 300:5300]
    y, u = xr.DataArray(y + rng.standard_normal(y.shape), dims=["channel", "time"]), u[300:]

    def loop(y):
        return [ssmikf.FIR(each, u, **OPTIONS).fit().get_impulse_response() for each in y.values]

    loop(y[:1]), ssmikf.fit_many(y[:100], u, **OPTIONS)
    start = time.perf_counter()
    together = ssmikf.fit_many(y, u, **OPTIONS)
    middle = time.perf_counter()
    apart = loop(y)
    ours, theirs, apart = middle - start, time.perf_counter() - middle, xr.concat(apart, "channel")
    print(machine())
    print(f"fit_many {ours:.1f} s, loop {theirs:.1f} s: {theirs / ours:.1f}x")
    for name in "estimate", "sd":
        gaps = abs(together[name] - apart[name]).max(["input", "lag"]) / apart.sd.max(["input", "lag"])
        quantiles = gaps.quantile([0.5, 0.99, 1]).values.round(3)
        print(f"difference in {name} over the largest sd; median, 99%, worst: {quantiles}")


if __name__ == "__main__":
    main()
