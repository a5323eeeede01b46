"""The adaptive smoother beside the global one, on Donoho and Johnstone's four curves.

Each has 2,048 points and a standard deviation seven times the noise's. The error is the root mean
square, in noise standard deviations. Coverage is that of 95% bands.
"""

import argparse
import time

import numpy as np
import pandas as pd

import ssmikf

X = np.arange(1, 2049) / 2048
PLACES = np.array([10, 13, 15, 23, 25, 40, 44, 65, 76, 78, 81])[:, None] / 100
JUMPS = np.array([4, -5, 3, -4, 5, -4.2, 2.1, 4.3, -3.1, 2.1, -4.2])
HEIGHTS = np.array([4, 5, 3, 4, 5, 4.2, 2.1, 4.3, 3.1, 5.1, 4.2])
WIDTHS = np.array([5, 5, 6, 10, 10, 30, 10, 10, 5, 8, 5])[:, None] / 1000
CURVES = {
    "Blocks": JUMPS @ (X > PLACES),
    "Bumps": HEIGHTS @ (1 + np.abs(X - PLACES) / WIDTHS) ** -4,
    "HeaviSine": 4 * np.sin(4 * np.pi * X) - np.sign(X - 0.3) - np.sign(0.72 - X),
    "Doppler": np.sqrt(X * (1 - X)) * np.sin(2.1 * np.pi / (X + 0.05)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=20)
    rows = []
    for seed in range(parser.parse_args().repeats):
        for name, curve in CURVES.items():
            truth = 7 * curve / curve.std()
            y = truth + np.random.default_rng(seed).standard_normal(len(X))
            for order, adaptive in (1, False), (1, True), (2, False), (2, True):
                start = time.perf_counter()
                band = ssmikf.Smoother(y, X, order, adaptive=adaptive).fit().get_curve()
                scores = {
                    "error": np.mean((band.estimate.values - truth) ** 2) ** 0.5,
                    "coverage": ((band.lower <= truth) & (truth <= band.upper)).values.mean(),
                    "seconds": time.perf_counter() - start,
                }
                rows.append({"curve": name, "order": order, "adaptive": adaptive} | scores)
    print(pd.DataFrame(rows).groupby(["curve", "order", "adaptive"], sort=False).mean().unstack().round(3))


if __name__ == "__main__":
    main()
