"""Predict a well's heads from 2005 on, from rain and evaporation, beside Pastas' Gamma recharge model."""

import argparse
from pathlib import Path

import pandas as pd
import pastas
from timing import machine, seconds

import ssmikf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "folder", type=Path, help="holds groundwater_head.csv, groundwater_rain.csv and groundwater_evap.csv"
)
folder = parser.parse_args().folder
head, rain, evap = (
    pd.read_csv(folder / f"groundwater_{name}.csv", index_col="date", parse_dates=True)[name]
    for name in ("head", "rain", "evap")
)
earlier, later = head[:"2004"], head["2005":]


def ours():
    return ssmikf.FIR(earlier, [rain, evap]).fit().forecast(later.index[-1])


def theirs(noise):
    model = pastas.Model(earlier)
    pastas.RechargeModel(model, rain, evap, pastas.Gamma(), name="recharge")
    if noise:
        pastas.ArNoiseModel(model)
    model.solve(report=False)
    return model.simulate(tmax=later.index[-1])


pastas.set_log_level("ERROR")
print(machine())
for name, method in ("ssmikf", ours), ("Pastas", lambda: theirs(False)), ("Pastas, AR noise", lambda: theirs(True)):
    method()  # compile
    time, heads = seconds(method)
    print(f"{name}: fit {ssmikf.databank.fit(later, heads[later.index]):.1f}% in {time:.1f} s")
