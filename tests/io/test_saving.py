import collections
import datetime
import errno
import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from saved_models import FROZEN, MODELS, answers, band_and_forecast, small, table
from scipy.io import netcdf_file
from simulated import record

import ssmikf
from ssmikf.io import atomic, container, storage, values

CURRENT = storage.SCHEMAS[storage.FORMAT]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nc"


def assert_same(found, expected, rtol):
    assert found.keys() == expected.keys()
    for name in expected:
        numbers = np.array(expected[name], float)
        floor = 0 if name == "params" else rtol / 10 * np.nanmax(np.abs(numbers))
        assert_allclose(found[name], numbers, rtol=rtol, atol=floor, err_msg=name)


def frozen_answers(file):
    return json.loads((file.parent / "conditional.json").read_text())[file.stem]


def strict_json(text):
    return json.loads(text, parse_constant=lambda token: pytest.fail(f"{token} is not JSON"))


every_frozen_file = pytest.mark.parametrize(
    "file", sorted(FROZEN.glob("*/*.nc")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)


@pytest.mark.parametrize("name", MODELS)
def test_saved_and_pickled_results_give_the_same_answers(name, path):
    res = MODELS[name](table())
    res.save(path)
    strict_json(container.read(path, storage.FORMAT).document)
    for other in ssmikf.load(path), pickle.loads(pickle.dumps(res)):
        assert type(other) is type(res)
        for conditional in True, False:
            assert_same(answers(other, conditional), answers(res, conditional), 1e-5)
        assert str(other.summary()).splitlines()[-3:] == str(res.summary()).splitlines()[-3:]
    ssmikf.load(path).save(path)
    assert_same(answers(ssmikf.load(path), False), answers(res, False), 1e-5)


@every_frozen_file
def test_files_of_every_released_format_keep_their_conditional_answers(file, path):
    res = ssmikf.load(file)
    assert_same(answers(res), frozen_answers(file), 1e-6)
    res.save(path)
    assert_same(answers(ssmikf.load(path)), frozen_answers(file), 1e-6)


@every_frozen_file
def test_default_bands_of_old_files_hold_the_estimate_and_are_not_too_narrow(file):
    res = ssmikf.load(file)

    def limits(conditional):
        band, forecast = band_and_forecast(res, conditional)
        lower, upper = np.asarray(forecast.conf_int()).T
        return np.append(band.lower, lower), np.append(band.upper, upper)

    expected = frozen_answers(file)
    estimate = np.array(expected["estimate"] + expected["forecast"], float)
    known = ~np.isnan(estimate)
    lower, upper = limits(False)
    assert ((lower - 1e-9 <= estimate) & (estimate <= upper + 1e-9))[known].all()
    assert (upper - lower >= 0.8 * np.ptp(limits(True), axis=0) - 1e-9)[known].all()


@pytest.mark.parametrize("tag", CURRENT.objects)
def test_the_current_table_lists_every_field(tag):
    entry = CURRENT.objects[tag]
    assert sorted([*entry.names.values(), *entry.added]) == sorted(storage.field_names(entry.make))


def test_the_current_table_lists_every_term():
    assert {getattr(ssmikf.terms, name) for name in ssmikf.terms.__all__} <= {e.make for e in CURRENT.terms.values()}


def test_a_field_of_a_state_that_the_table_lacks_is_not_lost_silently(path):
    state = small(table())._state()
    state["selection"]["novel"] = 1
    with pytest.raises(TypeError, match="novel"):
        storage.write(path, state)


def test_an_old_file_follows_changes_in_the_code_through_its_table(monkeypatch):
    file = FROZEN / "format1" / "outputs.nc"
    schema = storage.SCHEMAS[1]
    before = storage.read(file, {})["channels"]["mode1"]
    changed = collections.namedtuple("Changed", "ar_order differences ma seasons shifts")
    noise = replace(schema.objects["Noise"], make=changed, renamed={"order": "ar_order", "walk": None})
    monkeypatch.setitem(schema.objects, "Noise", replace(noise, added={"shifts": ()}))
    monkeypatch.setitem(schema.states, "FIR", replace(schema.states["FIR"], renamed={"engine": "solver"}))
    monkeypatch.setitem(schema.parts, "problem", replace(schema.parts["problem"], added={"groups": None}))
    after = storage.read(file, {})["channels"]["mode1"]
    old = before["problem"]["spec"].noise
    assert after["problem"]["spec"].noise == changed(old.order, old.differences, old.ma, old.seasons, ())
    assert after["problem"].keys() == before["problem"].keys() | {"groups"}
    assert after["solver"] == before["engine"] and "engine" not in after


def test_numbers_that_json_lacks_survive():
    numbers = [np.inf, -np.inf, np.nan, np.float32("inf"), 0.1]
    node = strict_json(json.dumps(values.Encoder()(numbers, "")))
    assert_allclose(values.Decoder({})(node), numbers, rtol=0)


def test_an_unwritable_file_is_reported_by_its_own_name(path):
    path.mkdir()
    with pytest.raises(OSError) as caught:
        small(table()).save(path)
    assert caught.value.filename == str(path) and caught.value.filename2 is None
    assert list(path.parent.iterdir()) == [path]


def test_a_refusal_to_write_the_draft_names_the_users_file(path):
    with pytest.raises(PermissionError, match=path.name), atomic.replacing(path) as draft:
        raise PermissionError(errno.EACCES, "Permission denied", str(draft))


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
        assert data.attrs["ssmikf_format"] == storage.FORMAT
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
        file.ssmikf_format = np.int32(storage.FORMAT + 1)
    with pytest.raises(ValueError, match=f"has format {storage.FORMAT + 1}.*upgrade ssmikf"):
        ssmikf.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    res = small(table())
    res.save(path)
    path.chmod(0o600)
    res.save(path)
    before = path.read_bytes()
    monkeypatch.setattr(container, "_LARGEST", 100)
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
