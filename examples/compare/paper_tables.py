"""Reproduce both tables of Chen and Ljung's section 6.3 on the data bank, beside the published values."""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import ssmikf
from ssmikf import databank

ROWS = list(itertools.product(["tc", "ssmis1", "ssmis2"], ["nw", "pw", "est"]))
ESTIMATORS = {"ls": "Two-step marginal likelihood (21)", "profile": "Profile likelihood (24)"}
# The paper's mean fits, by estimator, row and collection.
TABLES = """
81.5 56.9 90.3 72.2 66.3 42.5   85.2 68.4 91.1 76.0 68.9 54.8   84.4 65.4 91.1 75.7 68.1 49.3
81.6 56.4 90.3 72.3 66.8 44.3   85.1 68.4 91.1 76.0 69.3 54.2   84.4 65.5 91.1 75.9 68.7 50.5
83.8 60.4 91.6 74.7 65.9 45.7   86.8 71.0 92.2 78.2 67.8 51.7   86.9 69.2 92.5 78.3 67.9 47.3

82.5 60.3 90.3 72.2 64.9 41.7   85.3 68.5 91.1 76.0 67.9 51.7   86.1 68.5 91.2 75.9 67.2 48.9
82.5 60.1 90.3 72.3 66.4 43.8   85.3 68.5 91.1 76.0 69.2 53.8   86.2 68.4 91.2 76.0 68.2 49.7
84.6 62.8 91.6 74.6 63.9 40.4   86.9 71.0 92.2 78.2 66.5 49.4   88.2 71.3 92.5 78.3 67.4 46.1
"""
PUBLISHED = np.array(TABLES.split(), float).reshape(2, 9, 6)


def fits(task):
    y, u, lags, g, *_ = databank.experiment(*task)
    scores = []
    for estimator, (kernel, initial) in itertools.product(ESTIMATORS, ROWS):
        options = {"kernel": kernel, "initial": initial, "noise_variance": estimator}
        res = ssmikf.FIR(y, u, lags, noise="white", trend="n", **options).fit()
        scores.append(databank.fit(g, res.impulse_responses(len(g))[1:]))
    return scores


def show(title, cells):
    print(f"\n{title}\n\n| | {' | '.join(databank.COLLECTIONS)} |\n|---|{'---|' * 6}")
    for (kernel, initial), row in zip(ROWS, cells):
        print(f"| {kernel}, {initial} | {' | '.join(row)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", type=int, default=1000, help="in each collection")
    parser.add_argument("--quick", action="store_const", const=20, dest="systems", help="20 systems in each")
    count = parser.parse_args().systems
    tasks = list(itertools.product(databank.COLLECTIONS, range(count)))
    fits(tasks[0])  # compile once, before the workers start
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        scores = list(tqdm(pool.map(fits, tasks, chunksize=5), total=len(tasks), unit="system", disable=None))
    scores = np.reshape(scores, (6, count, 2, 9)).transpose(2, 3, 0, 1)
    cell = np.vectorize("{:.1f} ± {:.1f} ({:.1f})".format)
    for title, table, published in zip(ESTIMATORS.values(), scores, PUBLISHED):
        errors = table.std(axis=-1, ddof=1) / count**0.5
        show(f"{title}: mean fit ± standard error (published)", cell(table.mean(axis=-1), errors, published))
        show(f"{title}: median fit", np.vectorize("{:.1f}".format)(np.median(table, axis=-1)))
        print(
            f"\nLargest gap from the published means on D1-D4: {abs(table.mean(axis=-1) - published)[:, :4].max():.1f}"
        )


if __name__ == "__main__":
    main()
