"""Held-out simulation of public records with no settings, beside ARX and least-squares FIR chosen by BIC.

Each record is fitted on its first 70% and simulated, without feeding the output back, on the
rest. The error is relative to that of guessing the held-out mean, and averaged over outputs.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

import ssmikf


def records(folder):
    """Yield each record's name, outputs and inputs."""

    def read(name, index=None):
        return pd.read_csv(folder / f"{name}.csv", index_col=index, parse_dates=index in ("date", "month"))

    for name, outputs, index in [
        ("gas_furnace", ["co2"], None),
        ("hair_dryer", ["temperature"], None),
        ("ball_beam", ["position"], None),
        ("robot_arm", ["acceleration"], None),
        ("cd_player_arm", ["y1", "y2"], None),
        ("glass_furnace", [f"y{k}" for k in range(1, 7)], None),
        ("tclab_step", ["temperature"], "time_s"),
        ("tclab_two_heaters", ["T1", "T2"], "time_s"),
        ("rainfall_runoff", ["flow"], "date"),
    ]:
        data = read(name, index)
        yield name, data[outputs], data.drop(columns=outputs)
    juice = read("frozen_juice", "month")
    yield "frozen_juice", (100 * np.log(juice.price / juice.ppi).diff()).to_frame("price")[1:], juice[["fdd"]][1:]
    fmri = read("event_related_fmri")
    yield "event_related_fmri", fmri[["bold"]], pd.get_dummies(fmri.events, prefix="type").iloc[:, 1:] * 1.0
    weather = pd.concat([read(f"groundwater_{name}", "date") for name in ("rain", "evap")], axis=1, sort=True)
    yield "groundwater", read("groundwater_head", "date"), weather.dropna()


def least_squares(y, u, split, autoregressive):
    """Return the simulation of the ARX or FIR model with the lowest BIC. y may have gaps if it is a FIR."""
    most = min(
        split // (4 * u.shape[1]), np.isfinite(y[:split]).sum() // (2 * u.shape[1]), 40 if autoregressive else 400
    )
    u = u - u[:split].mean(axis=0)
    shifted = np.stack([np.roll(u, k, axis=0) for k in range(most + 1)], axis=1)
    past = np.stack([np.roll(y, k) for k in range(1, 13)], axis=1)
    rows, best = max(most, 12) + np.flatnonzero(np.isfinite(y[max(most, 12) : split])), (np.inf,)
    for na in range(1, 13) if autoregressive else [0]:
        for nb in np.unique(np.geomspace(1, most + 1, 25).astype(int)):
            x = np.column_stack([np.ones(len(rows)), past[rows, :na], shifted[rows, :nb].reshape(len(rows), -1)])
            coefficients = np.linalg.lstsq(x, y[rows], rcond=None)[0]
            bic = len(rows) * np.log(np.mean((y[rows] - x @ coefficients) ** 2)) + x.shape[1] * np.log(len(rows))
            best = min(best, (bic, na, nb, coefficients), key=lambda option: option[0])
    _, na, nb, coefficients = best
    driven = coefficients[0] + shifted[split:, :nb].reshape(len(y) - split, -1) @ coefficients[1 + na :]
    if not na:
        return driven
    polynomial = np.append(1, -coefficients[1 : 1 + na])
    return signal.lfilter([1], polynomial, driven, zi=signal.lfiltic([1], polynomial, y[split - 1 :: -1][:na]))[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--plot", help="a picture to write, of each record's first output")
    arguments, pictures = parser.parse_args(), []
    print(f"| record | ssmikf | ARX | FIR | seconds | warnings |\n{'|---' * 6}|")
    for name, outputs, inputs in records(arguments.folder):
        if arguments.only and name not in arguments.only:
            continue
        cut, errors, seconds = outputs.index[int(0.7 * len(outputs))], [], 0.0
        split = inputs.index.get_loc(cut)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _, output in outputs.items():
                start = time.perf_counter()
                res = ssmikf.FIR(output[output.index < cut], inputs).fit()
                seconds += time.perf_counter() - start
                y = output.reindex(inputs.index).to_numpy()
                first = split - inputs.index.get_loc(output.index[0])
                guesses = [res.predict(first, first + len(y) - split - 1).to_numpy()]
                guesses.append(least_squares(y, inputs.values, split, True) if np.isfinite(y).all() else np.nan)
                guesses.append(least_squares(y, inputs.values, split, False))
                errors.append([np.nanmean((y[split:] - guess) ** 2) ** 0.5 / np.nanstd(y[split:]) for guess in guesses])
                if len(errors) == 1:
                    pictures.append((name, res, y, split, guesses[0]))
        cells = " | ".join("" if np.isnan(error) else f"{error:.0%}" for error in np.mean(errors, axis=0))
        notes = sum(warning.category is UserWarning for warning in caught)
        print(f"| {name} | {cells} | {seconds:.1f} | {notes or ''} |", flush=True)
    if arguments.plot:
        plot(pictures, arguments.plot)


def plot(pictures, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(17, 2.3 * ((len(pictures) + 1) // 2)), layout="constrained")
    for (left, right), (name, res, y, split, guess) in zip(
        figure.subplots((len(pictures) + 1) // 2, 4).reshape(-1, 2), pictures
    ):
        for _, band in res.get_impulse_response().groupby("input"):
            band = band.squeeze("input")
            left.plot(band.lag, band.estimate, linewidth=1)
            left.fill_between(band.lag, band.lower, band.upper, alpha=0.3)
        left.set_title(
            f"{name}: " + "; ".join(res.selection.query("chosen and step != 'window'").candidate)[:50], fontsize=8
        )
        right.plot(y, ".", markersize=1.5, color="0.4")
        right.plot(np.arange(split, len(y)), guess, linewidth=1, color="C3")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main()
