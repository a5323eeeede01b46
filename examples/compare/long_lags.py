"""Time, memory and error from a hundred lags to a million, beside other tools.

A fit is construction, tuning and conditional bands with the DC kernel, on ten rows for each lag.
Every run has a process of its own, so that its peak memory can be read. MNE is skipped if it is
not installed.
"""

import argparse
import importlib.util
import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from scipy import signal
from signals import long_record
from timing import machine, seconds


def ours(y, u, lags):
    import ssmikf

    res = ssmikf.FIR(y, u, lags - 1, kernel="dc", noise="white").fit()
    return res.get_impulse_response(conditional=True).estimate.values[0]


def ridge(y, u, lags, alpha=1.0):
    import mne
    from mne.decoding import TimeDelayingRidge

    mne.set_log_level("ERROR")
    return TimeDelayingRidge(0, lags - 1, 1.0, alpha).fit(u[:, None], y[:, None]).coef_.ravel()


def ardl(y, u, lags):
    from statsmodels.tsa.ardl import ARDL

    return ARDL(y, 0, u[:, None], lags - 1).fit().params[1:]


METHODS = {"ssmikf": (ours, 10**6), "MNE, one ridge": (ridge, 10**4), "statsmodels ARDL": (ardl, 1000)}


def measure(name, kind, lags):
    method, small = METHODS[name][0], min(lags, 6000 if name == "ssmikf" else 50)
    method(*long_record(kind, small)[:2], small)  # imports and compilation
    y, u, g = long_record(kind, lags)
    time, estimate = seconds(lambda: method(y, u, lags))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in kilobytes
    error, convolution = np.linalg.norm(estimate - g) / np.linalg.norm(g), seconds(lambda: signal.fftconvolve(u, g))[0]
    if method is ridge and lags == 10**4:
        error = min(np.linalg.norm(ridge(y, u, lags, a) - g) for a in (1e3, 3e3, 1e4, 3e4, 1e5)) / np.linalg.norm(g)
    return {"seconds": time, "convolutions": time / convolution, "MB": megabytes, "error": error}


def plot(table, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, column, label in zip(figure.subplots(1, 2), ["seconds", "MB"], ["seconds", "peak memory, MB"]):
        for name, rows in table[table.input == "white"].groupby("method", sort=False):
            axes.loglog(rows.lags, rows[column], "o-", label=name)
        axes.set(xlabel="lags (ten rows for each)", ylabel=label)
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lags", type=int, nargs="+", default=[10**k for k in range(2, 7)])
    parser.add_argument("--plot", help="a picture to write")
    arguments, rows = parser.parse_args(), []
    print(machine())
    for name, (method, most) in METHODS.items():
        if method is ridge and not importlib.util.find_spec("mne"):
            print("MNE is skipped: it is not installed")
            continue
        for kind in "white", "AR(1)":
            for lags in (lags for lags in arguments.lags if lags <= most):
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    result = pool.submit(measure, name, kind, lags).result()
                rows.append({"method": name, "input": kind, "lags": lags} | result)
    table = pd.DataFrame(rows)
    print(table.to_string(index=False, float_format="{:.4g}".format))
    print("MNE's error at 10,000 lags is that of its best ridge, which was chosen knowing the truth.")
    if arguments.plot:
        plot(table, arguments.plot)


if __name__ == "__main__":
    main()
