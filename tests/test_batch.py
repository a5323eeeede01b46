import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.callbacks import Callback
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from scipy import signal

import ssmikf
from ssmikf import batch
from ssmikf.engines.information import gram

OPTIONS = {"kernel": "tc", "noise": "white"}


@pytest.fixture(scope="module")
def channels():
    rng, time = np.random.default_rng(0), pd.date_range("2020", periods=330, name="time")
    u = pd.Series(rng.standard_normal(330), time, name="rain")
    y = [signal.lfilter([size], [1, -pole], u) for size, pole in rng.uniform([0.3, 0.3], [3, 0.85], (70, 2))]
    y = (y + rng.standard_normal((70, 330)) + 100).reshape(7, 10, 330)
    return xr.DataArray(y, {"row": list("abcdefg"), "column": range(10), "time": time})[..., 10:], u


def assert_same(many, res, tolerance):
    band, gain = res.get_impulse_response(), res.get_gain()
    for name in "estimate", "sd", "lower", "upper":
        assert (abs(many[name] - band[name]) / band.sd.max()).max() <= tolerance
    found = [many.gain, many.gain_sd, many.gain_lower, many.gain_upper]
    assert_allclose(found, gain.to_array(), atol=tolerance * gain.sd.max().item())
    assert list(many.input) == list(gain.input)
    assert_allclose([many.llf, many.scale], [res.llf, res.scale], rtol=tolerance / 20)


@pytest.mark.parametrize(
    "options",
    [OPTIONS, {"kernel": ssmikf.kernels.TC(beta=0.4), "noise": 0, "trend": "ct"}, {"kernel": "ss", "noise": 1}],
)
def test_the_answers_are_those_of_a_loop(channels, options):
    y, u = channels
    many = ssmikf.fit_many(y.isel(time=np.random.default_rng(0).permutation(320)).T, u, 20, **options)
    assert many.estimate.dims == ("column", "row", "input", "lag") and (many.status == "ok").all()
    for row, column in ("a", 0), ("c", 7), ("g", 9):
        assert_same(many.sel(row=row, column=column), ssmikf.FIR(y.loc[row, column], u, 20, **options).fit(), 0.05)


def test_a_bad_channel_is_reported_and_spoils_no_other(channels):
    y, u = channels
    bad = y.copy()
    bad[0, 0], bad[0, 1], bad[0, 2, 5], bad[0, 3, 5] = np.nan, 4.0, np.inf, np.nan
    many, clean = (ssmikf.fit_many(each, u, 20, **OPTIONS) for each in (bad, y))
    for status, word in zip(many.status[0].values, ["empty", "constant", "infinite"]):
        assert status.startswith("error:") and word in status
    assert many.estimate[0, :3].isnull().all() and (many.status[0, 3:] == "ok").all()
    assert_same(many.isel(row=0, column=3), ssmikf.FIR(bad[0, 3], u, 20, **OPTIONS).fit(), 1e-9)
    assert_allclose(many.sd[1:], clean.sd[1:], rtol=1e-6)


@pytest.mark.parametrize("declared", ["nowhere", "for all", "by name", "in attrs"])
def test_codes_are_missing_or_named_however_many_channels_there_are(channels, declared):
    y, u = channels
    coded = y.copy().rename("head").assign_attrs({"missing_value": -9999} if declared == "in attrs" else {})
    coded[1, 2, [40, 90, 200]] = -9999
    missing = {"for all": -9999, "by name": {"head": -9999}}.get(declared)
    many = ssmikf.fit_many(coded, u, 20, missing=missing, **OPTIONS)
    assert (many.status == "ok").sum() == 70 - (declared == "nowhere")
    if declared == "nowhere":
        assert "missing=-9999" in many.status[1, 2].item()
    else:
        assert_same(many.isel(row=1, column=2), ssmikf.FIR(y.where(coded > 0)[1, 2], u, 20, **OPTIONS).fit(), 1e-9)


def test_a_shared_code_is_refused_once_and_a_shared_pulse_is_data(channels):
    y, u = channels
    with pytest.raises(ValueError, match="missing=-9999"):
        ssmikf.fit_many(y, u.mask(u > 2, -9999), 20, **OPTIONS)
    pulses = 50.0 * (np.arange(330) % 70 == 30)
    many = ssmikf.fit_many(y[0] + pulses[10:], u + pulses, 20, **OPTIONS)
    assert (many.status == "ok").all()


@pytest.mark.parametrize("case", ["two levels", "three levels", "between", "sum", "mean"])
def test_categories_and_rates_are_read_as_in_a_loop(channels, case):
    y, u = channels
    options = dict(OPTIONS)
    if case.endswith("levels"):
        u = (5 * (u > 0) + 2 * (u > 1) * (case == "three levels")).astype("category")
    elif case == "between":
        u = u[::2]
        options["between"] = "hold"
    else:
        y = getattr(y[..., 2:317].resample(time="W"), case)()
        u = u[12:327]
        y = y.reindex(time=u.index) if case == "mean" else y  # blank between its stamps
        options["aggregate"] = case
    many = ssmikf.fit_many(y, u, 10, **options)
    assert_same(many.isel(row=2, column=7), ssmikf.FIR(y[2, 7], u, 10, **options).fit(), 0.05)


def test_a_lazy_status_is_whole(channels):
    y, u = channels
    y = y[0, :2].copy().rename("head " * 60)
    y[0, 5] = -9999
    lazy, eager = (ssmikf.fit_many(each, u, 20, **OPTIONS).status.values for each in (y.chunk(), y))
    assert list(lazy) == list(eager) and len(eager[0]) > 400


def test_a_shared_input_is_correlated_with_itself_once(channels, monkeypatch):
    y, u = channels
    lengths, correlate = [], gram.first_row
    monkeypatch.setattr(
        gram, "first_row", lambda a, b, *rows: lengths.append((len(a.lags), len(b.lags))) or correlate(a, b, *rows)
    )
    ssmikf.fit_many(y[0], u, 20, kernel="dc", noise=1, initial="nw")
    assert lengths.count((22, 22)) == 1 and lengths.count((2, 2)) > 10


def test_channels_may_have_inputs_of_their_own(channels):
    y, u = channels
    pumping = xr.DataArray(np.random.default_rng(1).standard_normal((3, 320)), {"row": list("cab"), "time": y.time})
    wells = y[:3, 0] - pumping
    many = ssmikf.fit_many(wells, {"rain": u, "pump": pumping}, {"rain": 20, "pump": 2})
    assert_same(
        many.sel(row="b"),
        ssmikf.FIR(wells.loc["b"], {"rain": u, "pump": pumping.loc["b"]}, {"rain": 20, "pump": 2}).fit(),
        1e-9,
    )


@pytest.mark.parametrize("lazy", [False, True])
def test_channels_may_have_categories_of_their_own(channels, lazy):
    y, u = channels[0][:4, 0], channels[1]
    words = np.random.default_rng(1).choice(["off", "on", "turbo", ""], (4, 320), p=[0.4, 0.3, 0.29, 0.01])
    words[1][words[1] == "turbo"] = "on"
    words[2][words[2] == "off"] = "on"
    pump = y.copy(data=words)
    wells = y - 3 * (pump == "on")
    many = ssmikf.fit_many(wells, {"rain": u, "pump": pump.chunk(row=2) if lazy else pump}, 5, **OPTIONS).compute()
    assert_same(many.isel(row=3), ssmikf.FIR(wells[3], {"rain": u, "pump": pump[3]}, 5, **OPTIONS).fit(), 1e-9)
    assert list(many.gain[1].isnull()) == [False, False, True] and "reference level 'off'" in many.status[2].item()
    with pytest.raises(ValueError, match="'pump' must hold numbers"):
        ssmikf.fit_many(wells, {"pump": y.astype(str)}, 5, **OPTIONS)


def test_counts_and_plain_arrays():
    rng = np.random.default_rng(2)
    u = rng.standard_normal(500)
    y = xr.DataArray(rng.poisson(np.exp(1 + np.outer([0.2, 0.6], u))), dims=["cell", "t"])
    assert_allclose(ssmikf.fit_many(y, u, 2, dim="t", kernel="di", family="poisson").gain[:, 0], [0.2, 0.6], atol=0.08)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": "auto"}, "lags must be given"),
        ({"lags": 5, "kernel": "xx"}, "unknown kernel"),
        ({"lags": 5, "dim": "t"}, "dimension 't'"),
    ],
)
def test_bad_arguments_are_refused_once(channels, options, message):
    with pytest.raises(ValueError, match=message):
        ssmikf.fit_many(*channels, **options)


def test_dask_arrays_are_lazy_and_run_on_a_cluster(channels):
    y, u = channels[0][:2, :4], channels[1]
    tasks = []
    with Callback(pretask=lambda key, *_: tasks.append(key)):
        lazy = ssmikf.fit_many(y.chunk(row=1, time=100), u, 20, **OPTIONS)
    assert not tasks and lazy.estimate.chunks
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
    ):
        xr.testing.assert_allclose(lazy.compute(), ssmikf.fit_many(y, u, 20, **OPTIONS))


def test_an_empty_chunk_is_passed_over(channels):
    y, u = channels[0][0, :4], channels[1]
    lazy = ssmikf.fit_many(y.chunk({y.dims[0]: (2, 0, 2)}), u, 20, **OPTIONS)
    xr.testing.assert_allclose(lazy.compute(scheduler="threads"), ssmikf.fit_many(y, u, 20, **OPTIONS))


@pytest.mark.parametrize("engine", [None, "scipy"])
def test_writing_a_lazy_result_fits_each_channel_once(channels, tmp_path, monkeypatch, engine):
    y, u = channels
    fitted = []
    alone = batch._Job._alone
    monkeypatch.setattr(batch._Job, "_alone", lambda *args: fitted.append(1) or alone(*args))
    few = y.isel({dim: slice(2) for dim in y.dims if dim != "time"})
    ssmikf.fit_many(few.chunk(row=1), u, 20, **OPTIONS).to_netcdf(tmp_path / "out.nc", engine=engine)
    status = xr.load_dataset(tmp_path / "out.nc").status
    assert len(fitted) == status.size and (status == "ok").any()


@pytest.mark.parametrize(("order", "rows", "conditional"), [(0, 600, False), (1, 600, True), (1, 5200, False)])
def test_shared_decompositions_give_every_kind_of_channel_its_own_fit(order, rows, conditional, monkeypatch):
    rng = np.random.default_rng(order)
    u = rng.standard_normal(rows)
    noise = rng.standard_normal((60, rows))
    noise[1] *= 0.2 + abs(u)
    y = np.array([signal.lfilter([1], [1, -a], e) for a, e in zip(order * rng.uniform(-0.5, 0.97, 60), noise)])
    y += np.outer(np.exp(rng.uniform(-1, 3, 60)) * (np.arange(60) > 0), signal.lfilter([1], [1, -0.6], u))
    y[0] -= u * (y[0] @ u) / (u @ u)  # no response at all
    options = {"kernel": "tc", "noise": order, "trend": "ct"}
    alone = []
    fit = batch._Job._alone
    monkeypatch.setattr(batch._Job, "_alone", lambda *args: alone.append(1) or fit(*args))
    many = ssmikf.fit_many(xr.DataArray(y, dims=["well", "time"]), u, 15, conditional=conditional, **options)
    assert (not conditional) <= len(alone) <= 4
    for k in range(conditional, 8):
        res = ssmikf.FIR(y[k], u, 15, **options).fit()
        band = res.get_impulse_response(conditional=conditional)
        assert many.llf[k] == pytest.approx(res.llf, abs=0.05)
        for name in "estimate", "sd":
            assert abs(many[name][k] - band[name]).max() < 0.06 * band.sd.max()
