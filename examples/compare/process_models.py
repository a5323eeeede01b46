"""get_process against scipy.optimize.curve_fit of the true form, started at the truth, on noisy step tests.

python examples/compare/process_models.py [TESTS [FIRST_SEED]]
"""

import sys
import warnings

import numpy as np
from scipy import optimize, signal

import ssmikf

NAMES = "gain", "delay", "time_constant"


def curve(t, gain, delay, time_constant, level):
    """Return the response of a first-order plant with dead time to a step at t = 0."""
    return level - gain * np.expm1(-np.maximum(t - delay, 0) / abs(time_constant))


def step_test(seed, pole):
    """Return the time since the step, the output and the true parameters. The noise is AR(1) with this pole."""
    rng = np.random.default_rng(seed)
    gain = rng.choice([-1, 1]) * rng.uniform(0.5, 5)
    time_constant = np.exp(rng.uniform(np.log(10), np.log(60)))
    delay = rng.uniform(0.1, 1.5) * time_constant
    t = np.arange(-int(rng.integers(30, 100)), delay + rng.uniform(5, 8) * time_constant)
    noise = signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.standard_normal(len(t) + 200))[200:]
    y = curve(t, gain, delay, time_constant, rng.normal(0, 10)) + abs(gain) * rng.uniform(0.02, 0.1) * noise
    return t, y, np.array([gain, delay, time_constant])


def trial(seed, pole):
    """Return for both methods the errors, relative to the gain or the time constant, and whether each is covered."""
    t, y, truth = step_test(seed, pole)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        ours = ssmikf.FIR(y, 1.0 * (t >= 0)).fit().get_process()
    theirs, covariance = optimize.curve_fit(curve, t, y, [*truth, y[t < 0].mean()])
    errors = np.array([ours.estimate.values, theirs[:3]]) - truth
    covered = [
        (ours.lower <= truth) & (truth <= ours.upper),
        np.abs(errors[1]) < 1.96 * covariance.diagonal()[:3] ** 0.5,
    ]
    return np.array([errors / np.abs(truth[[0, 2, 2]]), covered])


def report(tests, first):
    """Print the root mean square errors, their ratio and the coverage of the 95% intervals."""
    print(
        f"{'noise':8} {'parameter':14} {'our error':>9} {'curve_fit':>9} {'ratio':>6} {'we cover':>9} {'it covers':>9}"
    )
    for noise, pole in ("white", 0.0), ("AR(0.9)", 0.9):
        errors, covered = np.stack([trial(seed, pole) for seed in range(first, first + tests)], axis=1)
        rows = zip(NAMES, *np.sqrt(np.mean(errors**2, axis=0)), *covered.mean(axis=0))
        for name, ours, theirs, *shares in rows:
            print(
                f"{noise:8} {name:14} {ours:9.2%} {theirs:9.2%} {ours / theirs:6.3f} {shares[0]:9.1%} {shares[1]:9.1%}",
                flush=True,
            )


if __name__ == "__main__":
    given = [int(each) for each in sys.argv[1:]]
    report(*given, *[200, 10_000][len(given) :])
