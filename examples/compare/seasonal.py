"""A level, a seasonal and six lags on a long record, beside statsmodels' `UnobservedComponents` with the same model."""

import argparse
import time

import numpy as np
from statsmodels.tsa.statespace.structural import UnobservedComponents
from timing import machine

import ssmikf

TAPS = 0.7 ** np.arange(6)


def record(rows, period, missing, seed):
    """Return an output with a wandering level and a slowly changing seasonal, and its input at each lag."""
    rng = np.random.default_rng(seed)
    u = rng.standard_normal(rows + len(TAPS) - 1)
    lagged = np.lib.stride_tricks.sliding_window_view(u, len(TAPS))[:, ::-1]
    y = lagged @ TAPS + 0.05 * rng.standard_normal(rows).cumsum() + rng.standard_normal(rows)
    for k in range(1, period // 2 + 1):
        angle = 2 * np.pi * k * np.arange(rows) / period
        y += ((1 / k + 0.003 * rng.standard_normal((2, rows)).cumsum(axis=1)) * [np.cos(angle), np.sin(angle)]).sum(0)
    y[rng.random(rows) < missing] = np.nan
    return y, lagged


def ours(y, lagged, period, **options):
    results = ssmikf.FIR(y, lagged[:, 0], len(TAPS) - 1, trend="level", seasonal=period, **options).fit()
    results.summary()
    return results.get_impulse_response().estimate.values[0]


def theirs(y, lagged, period):
    results = UnobservedComponents(y, "llevel", freq_seasonal=[{"period": period}], exog=lagged).fit(disp=False)
    results.summary()
    return results.params[-len(TAPS) :]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--period", type=int, default=12)
    parser.add_argument("--missing", type=float, default=0.0, help="the share of the output that is missing")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    period = arguments.period
    data = record(arguments.rows, period, arguments.missing, arguments.seed)
    ours(*record(5000, period, arguments.missing, 1), period)  # compiles
    jobs = {
        "UnobservedComponents": lambda: theirs(*data, period),
        "ssmikf, TC and white noise": lambda: ours(*data, period, kernel="tc", noise="white"),
        "ssmikf, choosing both": lambda: ours(*data, period),
    }
    print(machine())
    print(f"{'':28}{'CPU seconds':>12}{'speed':>8}{'error':>8}")
    times = []
    for name, job in jobs.items():
        start = time.process_time()
        error = np.linalg.norm(job() - TAPS) / np.linalg.norm(TAPS)
        times.append(time.process_time() - start)
        print(f"{name:28}{times[-1]:12.2f}{times[0] / times[-1]:7.1f}x{error:8.2%}")


if __name__ == "__main__":
    main()
