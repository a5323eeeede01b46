"""How `FIR(y, u).fit()` does on seeded scenarios: crashes, silent errors, warnings, error, coverage, width and time.

Main taps are up to twelve, evenly picked, of those within the record that reach a quarter of the peak. A fit is
silently wrong if it gave no warning about that input, and a main tap or the gain is over twice as far off as its 95%
band reaches; a finite band for an integrator's gain is infinitely far off. Errors and widths are relative to the true
taps, and for the gain to the sum of their sizes. The interval score is the width plus 40 times any miss.
"""

import argparse
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from scenarios import AHEAD, FAMILIES, family_scenario, scenario
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import ssmikf
from ssmikf.selection.loop import PROPOSERS

WELL_EXCITED = "input in ['white', 'binary', 'slow', 'rare events'] and settles"


def main_taps(g, rows):
    large = np.flatnonzero(np.abs(g[:rows]) >= np.abs(g[:rows]).max() / 4) if g.any() else np.arange(0)
    return large[np.unique(np.linspace(0, len(large) - 1, min(len(large), 12)).astype(int))]


def judge(band, truth, unit):
    """Return the coverage, the worst miss in reaches of the band, and the mean half-width and interval score."""
    estimate, lower, upper = (np.atleast_1d(band[name].values) for name in ("estimate", "lower", "upper"))
    inside = (lower <= truth) & (truth <= upper)
    with np.errstate(all="ignore"):
        reach = np.where(truth > estimate, upper - estimate, estimate - lower)
        off = np.where(inside, 0, np.nan_to_num(np.abs(truth - estimate) / reach, nan=np.inf))
        miss = np.where(inside, 0, np.maximum(lower - truth, truth - upper))
        width = upper - lower
    return inside.mean(), off.max(), width.mean() / 2 / unit, (width + 40 * miss).mean() / unit


def model(y, u, family):
    """Return the default model, which is told only of the units of a panel and that an input is not linear."""
    if family == "panel":
        return ssmikf.FIR(y.T.ravel(), u.T.ravel(), groups=np.arange(y.shape[1]).repeat(len(y)))
    return ssmikf.FIR(y, u, nonlinear="input" if family == "non-linear input" else None)


def score(seed, **given):
    y, u, g, gain, kinds = (family_scenario if "family" in given else scenario)(seed, **given)
    row, rows = {"seed": seed} | kinds, kinds["rows"]
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            start = time.process_time()
            res = model(y[:rows], u[:rows], kinds.get("family")).fit()
            taps, gains = res.get_impulse_response().isel(input=0), res.get_gain().isel(input=0)
            res.summary()
            row["seconds"] = time.process_time() - start
            limits = np.asarray(res.get_forecast(AHEAD, u[rows:].T.ravel() if y.ndim > 1 else u[rows:]).conf_int())
    except Exception as error:
        return row | {"crashed": True, "message": repr(error)}
    others = res.checks.query("input != @res.model.input_names[0]").text.tolist()
    caught = [each for each in caught if str(each.message) not in others]
    row["settles"] = np.abs(g[rows // 3 :]).sum() < 0.05 * np.abs(g).sum() or not g.any()
    row |= {"crashed": False, "warned": bool(caught), "message": " ".join(str(each.message) for each in caught)}
    later = y[rows:].T.ravel()
    row["forecasts"] = np.mean((limits[:, 0] <= later) & (later <= limits[:, 1]))
    # Taps beyond the window count as zero, with no band.
    taps, truth = taps.reindex(lag=range(rows)).fillna(0), np.pad(g, (0, rows))[:rows]
    row["gains"], off, row["gain width"], row["gain score"] = judge(gains, gain, np.abs(g).sum() or 1.0)
    if np.isfinite(gain):
        row["gain error"] = (gains.estimate.item() - gain) / (np.abs(g).sum() or 1.0)
    if len(main := main_taps(g, rows)):
        row["taps"], worst, row["width"], row["score"] = judge(taps.isel(lag=main), g[main], np.abs(g[main]).mean())
        row["error"] = np.linalg.norm(taps.estimate.values - truth) / np.linalg.norm(truth)
        row["tap off"] = worst
    row["gain off"] = off
    row["wrong"] = max(off, row.get("tap off", 0)) > 2
    return row | {"silent": row["wrong"] and not caught}


def prepare(without):
    threadpool_limits(1)
    for name in without:
        PROPOSERS[name] = PROPOSERS[name]._replace(propose=lambda *_: ())


def report(table, by):
    groups = table.groupby(by)
    counts = groups[["crashed", "silent", "wrong", "warned"]].sum().astype(int)
    covered = 100 * groups[["taps", "gains", "forecasts"]].mean()
    medians = groups[["error", "width", "score", "gain width", "gain score", "seconds"]].median()
    return pd.concat([groups.size().rename("n"), counts, covered.round(1), medians.round(3)], axis=1)


def summarize(table):
    table = table.assign(length=pd.cut(table.rows, [0, 100, 300, 1000, 3000, 30_000]), everything="all")
    table[["silent", "wrong", "warned"]] = table[["silent", "wrong", "warned"]].astype(float).fillna(0)
    table["settles"] = table.settles.eq(True)  # a crash leaves it empty
    for by in "plant", "input", "disturbance", "length", "inputs", "past", "everything":
        print(report(table, by).to_string(), end="\n\n")
    stable = table.query(f"{WELL_EXCITED} and plant != 'integrator'")
    print(f"well-excited records of stable plants that warn: {stable.warned.sum():.0f} of {len(stable)}")
    short = table.query("rows <= 3000").seconds
    print(f"up to 3,000 rows: slowest {short.max():.2f} s, and {(short > 3).sum()} over 3 s")
    plain = table.query("input in ['white', 'binary'] and plant != 'integrator'")
    plain = plain[np.isfinite(plain["gain error"])].groupby("plant")
    needed = 1.96 * plain["gain error"].apply(lambda errors: np.mean(errors**2) ** 0.5)
    print("on white or binary input, the gain's median half-width over 1.96 times its root-mean-square error:")
    print((plain["gain width"].median() / needed).round(2).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=700_000, help="the first seed; those below were developed on")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out", help="a CSV file for a row a scenario")
    parser.add_argument("--without", nargs="+", default=[], choices=PROPOSERS, help="proposers to leave out")
    parser.add_argument("--family", choices=FAMILIES, help="draw from a further family instead")
    for name in "plant", "input", "disturbance", "past", "rows", "inputs":
        parser.add_argument(f"--{name}", type=int if name in ("rows", "inputs") else str, help="hold it fixed")
    given = vars(parser.parse_args())
    first, count, workers, out, without = map(given.pop, ("first", "count", "workers", "out", "without"))
    task = partial(score, **{name: value for name, value in given.items() if value is not None})
    score(0, rows=100)  # compile once, before the workers start
    with ProcessPoolExecutor(workers, initializer=prepare, initargs=(without,)) as pool:
        table = pd.DataFrame(tqdm(pool.map(task, range(first, first + count)), total=count, disable=None))
    if out:
        table.to_csv(out, index=False)
    summarize(table)


if __name__ == "__main__":
    main()
