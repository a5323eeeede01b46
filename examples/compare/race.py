"""Race the methods of methods.py on the problems of problems.py: error, coverage, time and peak memory.

A rival that is not installed is skipped, by name. PyPI's impulseest needs NumPy below 2.4, so give it an
environment of its own, with `--python impulseest=PYTHON`.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from methods import METHODS
from problems import PROBLEMS
from threadpoolctl import threadpool_limits
from timing import machine, matches


def score(answers, truth, error):
    """Return the error of the best answer, and how much of the truth its 95% band covers."""
    if truth is None:
        return {"error": np.nan, "coverage": np.nan}
    estimate, sd = min(answers, key=lambda answer: np.nan_to_num(error(answer[0], truth), nan=np.inf))
    # As for the data bank, taps under 1% of the peak do not count.
    counted = np.abs(truth) > 0.01 * np.abs(truth).max() if truth.ndim == 2 else ...
    covered = np.nan if sd is None else (np.abs(estimate - truth) <= 1.96 * sd)[counted].mean()
    return {"error": error(estimate, truth), "coverage": covered}


def race(problems=("*",), methods=("*",), folder=None, pythons=None, threads=None):
    """Return a Dataset of error, coverage, seconds and megabytes over problem, method and seed."""
    rows, environment = [], os.environ | ({"OPENBLAS_NUM_THREADS": str(threads)} if threads else {})
    for name, (make, seeds, public) in PROBLEMS.items():
        if not matches(name, problems):
            continue
        if public and folder is None:
            print(f"{name} is skipped: it needs --data", file=sys.stderr)
            continue
        cases, truths, errors = zip(*(make(seed, folder) for seed in range(seeds)))
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "cases"
            path.write_bytes(pickle.dumps(cases))
            for number, method in enumerate(METHODS):
                if not (method.kind == cases[0].kind and matches(method.name, methods) and method.suits(cases[0])):
                    continue
                command = [(pythons or {}).get(method.name, sys.executable), Path(__file__).with_name("runner.py")]
                done = subprocess.run([*command, path, str(number)], env=environment, capture_output=True, text=True)
                results, megabytes = (
                    (None, None) if done.returncode else pickle.loads(path.with_suffix(".out").read_bytes())
                )
                if results is None:
                    why = (
                        done.stderr.strip().rpartition("\n")[2]
                        if done.returncode
                        else f"{method.needs} is not installed"
                    )
                    print(f"{method.name} is skipped on {name}: {why}", file=sys.stderr)
                for seed, (answers, seconds) in enumerate(results or ()):
                    row = {
                        "problem": name,
                        "method": method.name,
                        "seed": seed,
                        "seconds": seconds,
                        "megabytes": megabytes,
                    }
                    rows.append(row | score(answers, truths[seed], errors[seed]))
    if not rows:
        raise SystemExit("nothing ran")
    table = pd.DataFrame(rows)
    order = {dim: table[dim].unique().tolist() for dim in ("problem", "method")}
    with threadpool_limits(threads):
        hardware = machine()
    return table.set_index(["problem", "method", "seed"]).to_xarray().sel(order).assign_attrs(machine=hardware)


def summary(data):
    """Return means over the seeds, but median times, and those as ratios to each problem's first method."""
    table = data.mean("seed").assign(seconds=data.seconds.median("seed")).to_dataframe(["problem", "method"])
    table = table.dropna(subset="seconds")
    ratios = table.seconds / table.seconds.groupby("problem").transform("first")
    return table.assign(ratio=ratios)[["error", "coverage", "seconds", "ratio", "megabytes"]]


def plot(table, folder):
    """Draw error against time for each problem, and how time and memory grow with the lags."""
    from matplotlib.figure import Figure

    problems = list(table.dropna(subset="error").groupby("problem", sort=False))
    figure = Figure(figsize=(15, 3.2 * (len(problems) // 4 + 1)), layout="constrained")
    for k, (name, rows) in enumerate(problems, 1):
        ax = figure.add_subplot(len(problems) // 4 + 1, 4, k, title=name, xlabel="seconds", ylabel="error")
        for (_, label), row in rows.iterrows():
            ax.loglog(row.seconds, row.error, "o" if label.startswith("ssmikf") else "x", label=label)
        ax.legend(fontsize=6)
    figure.savefig(folder / "race.png", dpi=90)
    growing = table.reset_index()[lambda rows: rows.problem.str.startswith("lags ")]
    if growing.problem.nunique() > 1:
        figure = Figure(figsize=(12, 3.6), layout="constrained")
        labels = {"seconds": "seconds", "megabytes": "peak memory, MB", "error": "relative error"}
        for ax, (column, label) in zip(figure.subplots(1, 3), labels.items()):
            for name, rows in growing.groupby("method", sort=False):
                if len(rows) > 1:
                    style = "o-" if name.startswith("ssmikf") else "x--"
                    ax.loglog(rows.problem.str[5:].astype(int), rows[column], style, label=name)
            ax.set(xlabel="lags (ten rows for each)", ylabel=label)
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper", fontsize=8)
        figure.savefig(folder / "scaling.png", dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("problems", nargs="*", default=["*"], help=f"names or patterns of: {', '.join(PROBLEMS)}")
    parser.add_argument("--methods", nargs="+", default=["*"], help="names or patterns")
    parser.add_argument("--data", type=Path, help="the folder of public records")
    parser.add_argument("--python", action="append", default=[], metavar="METHOD=PYTHON")
    parser.add_argument("--threads", type=int, help="of OpenBLAS; by default all")
    parser.add_argument("--out", type=Path, help="a folder for race.nc and the plots")
    arguments = parser.parse_args()
    pythons = dict(pair.split("=", 1) for pair in arguments.python)
    data = race(arguments.problems, arguments.methods, arguments.data, pythons, arguments.threads)
    table = summary(data)
    print(data.machine)
    print(table.to_string(float_format="{:.4g}".format, na_rep=""))
    if arguments.out:
        arguments.out.mkdir(exist_ok=True)
        data.to_netcdf(arguments.out / "race.nc", engine="scipy")
        plot(table, arguments.out)


if __name__ == "__main__":
    main()
