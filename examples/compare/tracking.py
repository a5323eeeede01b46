"""A response that changes: the error with and without forgetting, the cost of a step, and how often the check fires.

python examples/compare/tracking.py [echo] [cost] [check] [--records N] [--first SEED]
"""

import argparse
import time
import warnings

import numpy as np
from scenarios import AHEAD, scenario
from scipy import signal

from ssmikf import FIR
from ssmikf.posterior.change import check_change

TAPS = 200
FORGETTING = 0.999


def echo_path(rng):
    """A rough response of 64 taps, after a delay of up to 100."""
    delay = rng.integers(100)
    return np.pad(rng.standard_normal(64) * np.exp(-np.arange(64) / 15), (delay, TAPS - 64 - delay))


def switched(rng, u, before, after, row, sd):
    outputs = (signal.lfilter(g, 1, u) for g in (before, after))
    return np.where(np.arange(len(u)) < row, *outputs) + sd * rng.standard_normal(len(u))


def echo(arguments):
    """The path changes at row 4,000, and 8,000 more rows come in blocks of 500."""
    errors = []
    for seed in range(arguments.first, arguments.first + 5):
        rng = np.random.default_rng(seed)
        after = echo_path(rng)
        u = rng.standard_normal(12_000)
        y = switched(rng, u, echo_path(rng), after, 4000, 0.1)
        first = res = FIR(y[:4000], u[:4000]).fit()
        for row in range(4000, 12_000, 500):
            res = res.append(y[row : row + 500], u[row : row + 500], forgetting=FORGETTING)
        ages = np.sqrt(FORGETTING) ** np.arange(12_000 - TAPS)[::-1]
        table = np.lib.stride_tricks.sliding_window_view(u, TAPS)[1:, ::-1]
        least_squares = np.linalg.lstsq(table * ages[:, None], y[TAPS:] * ages, rcond=None)[0]
        taps = [each.impulse_responses(TAPS - 1) for each in (first.append(y[4000:], u[4000:]), res)]
        errors.append(np.linalg.norm([*taps, least_squares] - after, axis=1) / np.linalg.norm(after))
    for name, error in zip(["append", "append with forgetting", "least squares with it"], np.mean(errors, axis=0)):
        print(f"{name:24} error {error:.1%}")


def cost(arguments):
    """The CPU time to append 100 rows, after ever longer histories."""
    rng = np.random.default_rng(arguments.first)
    u = rng.standard_normal(1_010_000)
    y = signal.lfilter(echo_path(rng), 1, u) + 0.1 * rng.standard_normal(len(u))
    for history in 20_000, 100_000, 1_000_000:
        res = FIR(y[:history], u[:history], TAPS - 1, kernel="dc", noise=1).fit()
        times = []
        for row in range(history, history + 3000, 100):
            start = time.process_time()
            res = res.append(y[row : row + 100], u[row : row + 100], forgetting=FORGETTING)
            res.impulse_responses(TAPS - 1)
            times.append(time.process_time() - start)
        print(f"after {history:9,} rows: {1e3 * np.median(times):.1f} ms")


def check(arguments):
    """False alarms on plants that do not change, the check's share of a fit's time, and its power."""
    alarms = 0
    times = []
    for seed in range(arguments.first, arguments.first + arguments.records):
        rows = int(np.exp(np.random.default_rng(seed).uniform(np.log(150), np.log(3000))))
        case = scenario(seed, rows=rows)
        start = time.process_time()
        estimate = FIR(case.y[:-AHEAD], case.u[:-AHEAD]).fit().estimate
        responses = estimate.responses(conditional=True)
        fitted = time.process_time()
        found = check_change(estimate.posterior, estimate.errors, responses)
        times.append((fitted - start, time.process_time() - fitted))
        if found:
            alarms += 1
            print(seed, case.kinds, found[0].text[:80], flush=True)
    fit, own = 1e3 * np.median(times, axis=0)
    print(f"{alarms} false alarms in {arguments.records} records; median {own:.1f} ms in a fit of {fit:.0f} ms")
    g = 0.2 * 0.8 ** np.arange(60)
    changes = {"gain x 1.5": 1.5 * g, "time constant x 2": 0.1 * 0.9 ** np.arange(60), "delay + 2": np.pad(g, (2, 0))}
    for name, after in changes.items():
        found = 0
        for seed in range(arguments.first, arguments.first + 20):
            rng = np.random.default_rng(seed)
            u = rng.standard_normal(1000)
            found += "change" in set(FIR(switched(rng, u, g, after, rng.integers(250, 750), 0.1), u).fit().checks.check)
        print(f"{name:18} found in {found} of 20")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["echo", "cost", "check"])
    parser.add_argument("--records", type=int, default=300)
    parser.add_argument("--first", type=int, default=5000)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in given.parts:
        {"echo": echo, "cost": cost, "check": check}[part](given)
