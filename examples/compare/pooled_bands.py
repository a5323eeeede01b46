"""Sixteen correlated bands, 33 lags, 19,200 rows and noise of five times the signal's sd, beside MNE's ridge.

The error is the norm of the taps' errors over that of the taps. Run it with --mne where MNE is installed.
"""

import argparse
import time
import warnings

import numpy as np
from scipy import signal

BANDS, LAGS, ROWS = 16, 33, 19_200


def record(seed, channels=1):
    """Return outputs, the envelopes of bands, and responses that are two waves, each tuned to some of the bands."""
    rng = np.random.default_rng(seed)
    u = signal.lfilter([1], [1, -0.85], rng.standard_normal((ROWS + LAGS, BANDS + 30)), axis=1)[:, 30:]
    u = signal.lfilter([1], [1, -0.8], u, axis=0)
    g = np.zeros((channels, BANDS, LAGS))
    for low, high, sign in (4, 8, -1), (10, 15, 1):
        peak, width, centre, spread = rng.uniform([low, 1.5, 2, 3], [high, 3, 13, 6], (channels, 4)).T[..., None, None]
        g += sign * np.exp(
            -(((np.arange(LAGS) - peak) / width) ** 2 + ((np.arange(BANDS)[:, None] - centre) / spread) ** 2) / 2
        )
    y = np.array([signal.fftconvolve(u, each.T, axes=0).sum(axis=1)[LAGS : LAGS + ROWS] for each in g]).T
    return y + 5 * y.std(axis=0) * rng.standard_normal(y.shape), u[LAGS:], g


def ours(y, u, **options):
    import ssmikf

    taps = ssmikf.FIR(y, u, **options).fit().get_impulse_response().reindex(lag=range(LAGS), fill_value=0)
    return taps.estimate.fillna(0).values, taps.lower.values, taps.upper.values


def ridge(y, u):
    """`ReceptiveField`, tuned by five folds over five ridges."""
    import mne
    from sklearn.model_selection import KFold

    mne.set_log_level("error")

    def fitted(alpha, rows):
        return mne.decoding.ReceptiveField(0, LAGS - 1, 1, estimator=alpha).fit(u[rows], y[rows])

    def score(alpha):
        return np.mean([fitted(alpha, train).score(u[test], y[test]) for train, test in KFold(5).split(u)])

    return fitted(max(np.logspace(4, 8, 5), key=score), slice(None)).coef_


def error(taps, g):
    return np.linalg.norm(taps - g) / np.linalg.norm(g)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=[1000, 1006])
    parser.add_argument("--channels", type=int, default=1)
    parser.add_argument("--lags", type=int, help="by default they are chosen")
    parser.add_argument("--pool", default="auto")
    parser.add_argument("--mne", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    y, u, _ = record(0)
    ours(y[:3000], u[:3000, :4])  # imports and compiled code are loaded before any timing
    if arguments.mne:
        ridge(y[:300], u[:300])
    for seed in range(*arguments.seeds):
        y, u, g = record(seed, arguments.channels)
        start = time.process_time()
        taps, lower, upper = ours(y, u, lags=arguments.lags or "auto", pool=arguments.pool)
        seconds = time.process_time() - start
        covered = np.mean(((lower <= g) & (g <= upper))[..., :20])
        print(f"seed {seed}: error {error(taps, g):.2f} in {seconds:.2f} s, covers {covered:.0%} of lags 0-19")
        if arguments.mne:
            start = time.process_time()
            taps = ridge(y, u)
            theirs = time.process_time() - start
            print(f"  MNE: error {error(taps, g):.2f} in {theirs:.2f} s, which is {theirs / seconds:.1f} times as long")


if __name__ == "__main__":
    main()
