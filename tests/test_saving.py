import datetime
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from saved_models import FROZEN, MODELS, answers, small, table
from scipy.io import netcdf_file
from simulated import record

import ssmikf
from ssmikf.io import storage


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nc"


@pytest.mark.parametrize("name", MODELS)
def test_saved_and_pickled_results_give_the_same_answers(name, path):
    res = MODELS[name](table())
    res.save(path)
    for other in ssmikf.load(path), pickle.loads(pickle.dumps(res)):
        assert type(other) is type(res)
        assert_allclose(answers(other), answers(res), rtol=1e-5, atol=1e-9)
        assert str(other.summary()).splitlines()[-3:] == str(res.summary()).splitlines()[-3:]
    ssmikf.load(path).save(path)
    assert_allclose(answers(ssmikf.load(path)), answers(res), rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("file", sorted(FROZEN.glob("*/*.nc")), ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_files_of_every_released_format_still_open(file):
    expected = json.loads((file.parent / "answers.json").read_text())[file.stem]
    assert_allclose(answers(ssmikf.load(file)), expected, rtol=1e-3, atol=1e-6)


def test_the_current_format_is_frozen():
    assert {file.stem for file in FROZEN.glob(f"format{storage.FORMAT}/*.nc")} == set(MODELS)


@pytest.mark.parametrize(
    "index",
    [
        pd.period_range("2000Q1", periods=80, freq="Q", name="quarter"),
        pd.date_range("2020-01-31", periods=80, freq="ME", unit="s"),
        pd.date_range("2020", periods=80, freq="ms", tz="+05:30"),
        pd.bdate_range("2020", periods=80),
        pd.to_timedelta(np.arange(80), "min"),
        pd.Index(np.arange(80) + 0.01 * np.sin(np.arange(80))),
        pd.Index(2**60 + 3 * np.arange(80)),
    ],
)
def test_labels_of_every_kind_survive(index, path):
    res = small(table(index).reset_index(drop=True)[:60].set_axis(index[:60]), slice(None))
    res.save(path)
    pd.testing.assert_series_equal(ssmikf.load(path).forecast(3, 1.0), res.forecast(3, 1.0))


def test_rows_labelled_by_text_or_tuples_survive(path):
    data = table().set_index(["kind", table().index.astype(str)])
    res = ssmikf.Additive(
        data.y, [ssmikf.terms.Smooth(data.x), ssmikf.terms.Random(data.group.astype(str).values)]
    ).fit()
    res.save(path)
    assert ssmikf.load(path).fittedvalues.equals(res.fittedvalues)


def test_a_long_record_makes_a_small_file_that_xarray_opens_and_that_streams_on(path):
    y, u = record(35_020)
    res = ssmikf.FIR(y[:35_000], u[:35_000], 96).fit().append(y[35_000:35_010], u[35_000:35_010])
    res.save(path)
    assert path.stat().st_size < 1.05 * (y.nbytes + u.nbytes)
    with xr.open_dataset(path, engine="scipy") as data:
        assert data.attrs["ssmikf_format"] == 1
    gains = (each.append(y[-10:], u[-10:]).get_gain().to_array() for each in (res, ssmikf.load(path)))
    assert_allclose(*gains, rtol=1e-6)


def test_a_users_kernel_is_passed_to_load(path):
    kernel = ssmikf.kernels.SSMi(lambda b: -b, 1, 1, 1, params={"b": (0.1, 3)}, name="mine")
    res = small(table(), kernel=kernel)
    res.save(path)
    with pytest.raises(ValueError, match="your own kernel 'mine'"):
        ssmikf.load(path)
    assert ssmikf.load(path, [kernel]).llf == res.llf


def test_damage_anywhere_is_reported_or_harmless(path):
    res = small(table())
    res.save(path)
    whole, refused = path.read_bytes(), 0
    flipped = (whole[:k] + bytes([whole[k] ^ 16]) + whole[k + 1 :] for k in range(0, len(whole), 23))
    for damaged in *flipped, *(whole[:k] for k in range(0, len(whole) - 8, 211)), pickle.dumps(res):
        path.write_bytes(damaged)
        try:
            assert ssmikf.load(path).llf == res.llf
        except ValueError as error:
            assert "damaged" in str(error) or "upgrade" in str(error)
            refused += 1
    assert refused > 0.9 * len(whole) / 23


def test_a_newer_file_says_so(path):
    small(table()).save(path)
    with netcdf_file(path, "a") as file:
        file.ssmikf_format = np.int32(2)
    with pytest.raises(ValueError, match="has format 2.*upgrade ssmikf"):
        ssmikf.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    res = small(table())
    res.save(path)
    path.chmod(0o600)
    res.save(path)
    before = path.read_bytes()
    monkeypatch.setattr(storage, "_LARGEST", 100)
    with pytest.raises(ValueError, match="stops at 2 GB"):
        res.save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["CET", "CEST"])
def test_a_fixed_offset_keeps_its_hours_whatever_it_is_called(name, path):
    zone = datetime.timezone(datetime.timedelta(hours=1), name)
    y, u = (pd.Series(values, pd.date_range("2024-03-01", periods=60, tz=zone)) for values in record(60))
    ssmikf.FIR(y, u, 5, kernel="tc", noise=0).fit().save(path)
    assert list(map(str, ssmikf.load(path).resid.index)) == list(map(str, y.index))
