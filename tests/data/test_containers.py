"""One record gives one answer, whatever holds it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from simulated import dated, taps

import ssmikf
from ssmikf.terms import Linear, Smooth


def fit(y, u, **options):
    return ssmikf.FIR(y, u, 6, kernel="tc", noise="white", **options).fit()


def polars(table):
    return pl.from_pandas(table.reset_index())


LABELLED = {
    "pandas": lambda table: table,
    "a dict of series": dict,
    "a list of series": lambda table: [table[name] for name in table],
    "nullable": lambda table: table.astype("Float64"),
    "objects": lambda table: table.astype(object),
    "Arrow in pandas": lambda table: table.reset_index().convert_dtypes(dtype_backend="pyarrow").set_index("when"),
    "text stamps": lambda table: table.set_axis(table.index.map(pd.Timestamp.isoformat)),
    "Dataset": xr.Dataset.from_dataframe,
    "DataArray": lambda table: xr.DataArray(table, dims=("when", "series")),
    "transposed DataArray": lambda table: xr.DataArray(table, dims=("when", "series")).T,
    "polars": polars,
    "lazy polars": lambda table: polars(table).lazy(),
    "polars with text stamps": lambda table: polars(table.set_axis(table.index.astype(str))),
    "Arrow": pa.Table.from_pandas,
    "Arrow from polars": lambda table: polars(table).to_arrow(),
    "Arrow batch": pa.RecordBatch.from_pandas,
}
BARE = {
    "array": lambda table: table.to_numpy(),
    "lists": lambda table: table.to_numpy().tolist(),
    "masked": lambda table: np.ma.masked_equal(table.fillna(7).to_numpy(), 7),
    "polars": pl.from_pandas,
    "polars series": lambda table: pl.from_pandas(table).get_columns(),
    "Arrow": lambda table: pa.Table.from_pandas(table, preserve_index=False),
    "Arrow columns": lambda table: {name: pa.array(table[name]) for name in table},
}


@settings(max_examples=6)
@given(
    seed=st.integers(0, 999),
    freq=st.sampled_from(["250ms", "h", "D", "B", "MS"]),
    zone=st.sampled_from([None, "UTC", "Asia/Kolkata"]),
    code=st.sampled_from([np.nan, -9999, 999.9]),
)
def test_one_record_gives_one_answer(seed, freq, zone, code):
    rng = np.random.default_rng(seed)
    y, u = dated(64, seed)
    table = u.assign(y=y).set_axis(pd.date_range("2001-03-01", periods=64, freq=freq, tz=zone, name="when"))
    table.iloc[rng.choice(np.arange(5, 55), 2, replace=False), [0, 2]] = np.nan
    expected = fit(table.y[:60], table[["a", "b"]][:60])
    forecast = expected.forecast(4, table[["a", "b"]])
    table = table.fillna(code)
    missing = None if np.isnan(code) else code
    for labelled, holders in (True, LABELLED), (False, BARE):
        for name, hold in holders.items():
            past = table[:60].sample(frac=1, random_state=seed) if labelled else table[:60]
            res = fit(hold(past[["y"]]), hold(past[["a", "b"]]), missing=missing)
            assert_allclose(taps(res), taps(expected), atol=1e-9, err_msg=name)
            named = res.model.input_names == ["a", "b"]
            assert named or name in ("array", "lists", "masked")
            ours = res.forecast(4, hold(table[60:][["b", "a"] if named else ["a", "b"]]))
            assert_allclose(ours, forecast, atol=1e-8, err_msg=name)
            assert not labelled or list(ours.index) == list(forecast.index), name


def test_a_series_takes_the_dates_of_its_table():
    y, u = dated(60)
    table = polars(u.assign(y=y))
    res = fit(table["y"], table.drop("y"))
    assert res.model.endog_names == "y" and res.resid.index.equals(y.index)
    with pytest.raises(ValueError, match="several columns of times"):
        fit(y, table.with_columns(other=pl.col("index")))


@pytest.mark.parametrize("order", [("station", "obs"), ("obs", "station")])
def test_time_is_found_by_dimension_in_a_square_array(order):
    y, u = dated(12)
    values = np.random.default_rng(0).standard_normal((12, 12))
    square = xr.DataArray(values, {"obs": y.index}, ("obs", "station")).transpose(*order)
    assert fit(square, u.a).channels["y3"].model.endog[:, 0] == pytest.approx(values[:, 2])


def test_additive_models_take_them_too():
    y, u = dated(60)
    table = pl.from_pandas(u.assign(y=y))
    ours = ssmikf.Additive(table["y"], [Smooth(table["a"]), Linear(table["b"])]).fit()
    expected = ssmikf.Additive(y, [Smooth(u.a), Linear(u.b)]).fit()
    assert_allclose(ours.predict(table["b", "a"][:5]), expected.predict(u[:5]))
    assert ssmikf.Smoother(polars(y.to_frame())).fit().forecast(1).index[0] == pd.Timestamp("2020-03-01")
