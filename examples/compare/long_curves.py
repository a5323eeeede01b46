"""A tuned RW2 smoother with bands on long series, beside statsmodels and whittaker-eilers."""

import argparse
import importlib.util

import numpy as np
from statsmodels.tsa.statespace.structural import UnobservedComponents
from timing import machine, peak_megabytes, seconds

import ssmikf


def series(size):
    rng = np.random.default_rng(size)
    truth = 1e-3 * rng.standard_normal(size).cumsum().cumsum()
    return truth + rng.standard_normal(size), truth


def ours(y):
    return ssmikf.Smoother(y).fit().get_curve().estimate.values


def structural(y):
    return UnobservedComponents(y, "smooth trend").fit(disp=False).level.smoothed


def whittaker(y):
    from whittaker_eilers import WhittakerSmoother

    best = WhittakerSmoother(1.0, 2, len(y)).smooth_optimal(y, break_serial_correlation=False).get_optimal()
    return np.array(best.get_smoothed())


def draws(y):
    """Return the seconds that one draw of the curve takes, here and in statsmodels."""
    res = ssmikf.Smoother(y, smoothing=1e6).fit()
    res.sample(1, 1, warmup=0)
    own = seconds(lambda: res.sample(20, 1, warmup=0))[0] / 20
    model = UnobservedComponents(y, "smooth trend")
    model.update([1.0, 1e-6])
    simulator = model.simulation_smoother(simulation_output=1)
    return own, seconds(simulator.simulate, 3.0)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**6, help="for the rivals")
    rows = parser.parse_args().rows
    print(machine())
    ours(series(10**4)[0])
    for size in 10 ** np.arange(3, 8):
        y = series(size)[0]
        print(f"{size:>10,} rows: {seconds(lambda: ours(y))[0]:.3f} s, {peak_megabytes(lambda: ours(y)):.0f} MB")  # noqa: B023
    (y, truth), methods = series(rows), {"ssmikf": ours, "UnobservedComponents": structural}
    if importlib.util.find_spec("whittaker_eilers"):
        methods["whittaker-eilers, no bands"] = whittaker
    else:
        print("whittaker-eilers is skipped: it is not installed")
    first = None
    for name, method in methods.items():
        taken, estimate = seconds(lambda: method(y))  # noqa: B023
        first = first or taken
        print(f"{name:28} {taken:7.2f} s {taken / first:5.1f}x, error {np.mean((estimate - truth) ** 2) ** 0.5:.4f}")
    own, theirs = draws(y)
    print(f"one draw: {1e3 * own:.0f} ms, and {1e3 * theirs:.0f} ms in statsmodels: {theirs / own:.1f}x")


if __name__ == "__main__":
    main()
