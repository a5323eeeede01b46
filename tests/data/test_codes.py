"""Missing-value codes: declared ones are missing, undeclared ones are refused, and real extremes stay data."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from simulated import G, dated, record, respond, taps

import ssmikf

ROWS = [50, 170, 300]


def fit(y, u, **options):
    return ssmikf.FIR(y, u, 20, kernel="tc", noise="white", **options).fit()


def put(series, value, rows=ROWS):
    series = np.array(series, float)
    series[rows] = value
    return series


@pytest.mark.parametrize("rows", [ROWS, [77], slice(100, 260)], ids=["three", "one", "an outage"])
@pytest.mark.parametrize("code", ["-9999", "-200", "999.9", "9.97e+36", "-99", "32767", "-999.25", "-1e+30"])
@pytest.mark.parametrize("where", ["endog", "inputs", "exog"])
def test_an_undeclared_code_is_named(where, code, rows):
    y, u = record()
    data = {"endog": y, "inputs": 15 + 5 * u, "exog": record(seed=1)[1]}
    data[where] = put(data[where], float(code), rows).astype(np.float32)
    with pytest.raises(ValueError, match="missing-value code") as error:
        ssmikf.FIR(**data)
    assert f"missing={code} " in str(error.value) and f"--missing {code})" in str(error.value)
    ssmikf.FIR(**data, missing=float(code))


def test_a_declared_code_is_missing_and_counted():
    y, u = record()
    res = fit(put(y, -200, [9]), put(u, -9999), missing=[-9999, -200])
    assert_allclose(taps(res), taps(fit(put(y, np.nan, [9]), put(u, np.nan))))
    assert res.get_gain().estimate.item() == pytest.approx(1, abs=0.03)
    assert "missing output: 1" in res.summary().as_text() and "codes in u: 3" in res.summary().as_text()


@pytest.mark.parametrize("rows", [ROWS, [77]])
@pytest.mark.parametrize("codes", [(-200, -200), (-200, 99), (99.9, -500)])
def test_codes_in_the_same_rows_do_not_excuse_each_other(codes, rows):
    y, u = record()
    with pytest.raises(ValueError, match="missing-value code"):
        ssmikf.FIR(put(y, codes[0], rows), put(u, codes[1], rows))


def test_codes_close_to_the_data():
    rng = np.random.default_rng(0)
    y = record()[0]
    rain = np.round(rng.exponential(8, 400) * (rng.random(400) < 0.4), 1)
    for u, code in (rain, -1), (rng.uniform(600, 2000, 400), -200), (rng.random(400) < 0.3, 99), (rain, -253974.6):
        with pytest.raises(ValueError, match=f"missing={code} "):
            ssmikf.FIR(y, put(u, code))


def test_a_full_scale_square_wave_is_data():
    y, u = record()
    ssmikf.FIR(y, np.where(u > 0, 32767, -32768).astype(np.int16))


def test_smoothers_and_additive_models(tmp_path):
    y, u = record()
    with pytest.raises(ValueError, match="'y' holds -9999"):
        ssmikf.Smoother(put(y, -9999))
    ours = ssmikf.Smoother(put(y, -9999), missing=-9999).fit()
    assert ours.llf == pytest.approx(ssmikf.Smoother(put(y, np.nan)).fit().llf)

    terms = [ssmikf.terms.Linear(put(u, -200), name="u")]
    with pytest.raises(ValueError, match="'u' holds -200"):
        ssmikf.Additive(y, terms)
    ssmikf.Additive(y, terms, missing={"u": -200}).fit().save(tmp_path / "fit.nc")
    res = ssmikf.load(tmp_path / "fit.nc")
    assert res.llf == pytest.approx(ssmikf.Additive(put(y, np.nan), [ssmikf.terms.Linear(u)]).fit().llf)
    assert list(np.isnan(res.predict({"u": [1, -200]}))) == [False, True]


def test_one_code_does_not_hide_another():
    y, u = record()
    u = put(put(u, -9999), 999.9, [5, 6])
    with pytest.raises(ValueError, match=r"missing=\[-9999, 999.9\]"):
        ssmikf.FIR(y, u)
    with pytest.raises(ValueError, match="missing=999.9"):
        ssmikf.FIR(y, u, missing=-9999)
    for missing in "none", [], [-9999, "none"], {"u": "none"}:
        ssmikf.FIR(y, u, missing=missing)


def real_inputs():
    rng = np.random.default_rng(1)
    time = np.arange(400)
    noise = rng.standard_normal(400)
    yield from (height * (time == 50) for height in (1, 99, 999, -200, 1e6, 1e30))
    yield from (height * (time > 50) for height in (100, -100, 99.9))
    yield from (put(noise, height, rows) for height in (200, -200, 99) for rows in ([50], ROWS, slice(90, 120)))
    yield np.repeat([0, 1, 2, 100, 2, -100, 1, 0], 50)
    yield np.where(rng.random(400) < 0.05, 1000.0, noise)
    yield np.minimum(np.round(90 + 8 * noise, 1), 99.9)
    yield rng.poisson(3, 400) - 1
    for _ in range(40):
        yield from (rng.standard_cauchy(400), np.round(rng.lognormal(1, 2, 400)), np.round(rng.standard_t(2, 400)))


@pytest.mark.parametrize("g", [G, np.append(np.zeros(30), 0.02 * 0.98 ** np.arange(200))], ids=["quick", "late"])
def test_pulses_steps_and_heavy_tails_are_data(g):
    noise = np.random.default_rng(0).standard_normal(400)
    for u in real_inputs():
        y = respond(u, g)
        ssmikf.FIR(y + 0.02 * y.std() * noise, u, 5, kernel="tc", noise="white")


def test_later_data_are_read_the_same_way(tmp_path):
    y, u = dated()
    coded = u.assign(a=put(u.a, -200, [380]))
    blank = u.assign(a=put(u.a, np.nan, [380]))
    fit(y[:350], u[:350], missing=-200).save(tmp_path / "fit.nc")
    declared = ssmikf.load(tmp_path / "fit.nc")
    plain = fit(y[:350], u[:350])
    for use in (
        lambda res, inputs: res.forecast(50, inputs[350:]),
        lambda res, inputs: res.forecast(50, inputs[350:].values),
        lambda res, inputs: res.append(y[350:], inputs[350:]).fittedvalues,
        lambda res, inputs: res.apply(y[300:], inputs[300:]).fittedvalues,
        lambda res, inputs: res.get_response(inputs).estimate,
    ):
        assert_allclose(use(declared, coded), use(plain, blank))
        with pytest.raises(ValueError, match="'a' holds -200"):
            use(plain, coded)
    with pytest.raises(ValueError, match="'y' holds -9999"):
        plain.append(-9999, u[350:351])
    for scenario in -200.0, 999.0, {"a": [0, 0, -50, -50], "b": [500, 0, 0, 0]}:
        assert np.isfinite(plain.forecast(4, scenario)).all()


@pytest.mark.parametrize("correlated", [False, True])
def test_several_outputs(correlated):
    y, u = record()
    other = 2 * y + record(seed=1, g=[0.0])[0]
    coded = pd.DataFrame({"p": put(y, -200, [9, 390]), "q": other})
    ours = fit(coded[:380], u[:380], missing={"p": -200}, correlated=correlated).append(coded[380:], u[380:])
    blank = coded.replace(-200, np.nan)
    expected = fit(blank[:380], u[:380], correlated=correlated).append(blank[380:], u[380:])
    assert_allclose(taps(ours), taps(expected))


@pytest.mark.parametrize(
    ("value", "attrs"),
    [
        (-5, {"_FillValue": -5}),
        (7.7, {"missing_value": [-1, 7.7]}),
        (11, {"valid_range": [-10, 10]}),
        (-11, {"valid_min": -10}),
        (9.969209968386869e36, {}),
    ],
)
def test_what_xarray_declares_is_missing(value, attrs):
    y, u = record()
    u = u.astype(np.float32)
    declared = xr.DataArray(put(u, value).astype(np.float32), dims="time", attrs=attrs)
    expected = taps(fit(y, put(u, np.nan)))
    for inputs in declared, declared.to_dataset(name="u"), declared.expand_dims("station"):
        assert_allclose(taps(fit(y, inputs)), expected)


def test_the_valid_range_of_packed_values():
    y, u = record()
    attrs = {"scale_factor": 0.01, "add_offset": 20.0, "valid_range": np.int16([-500, 500])}
    packed = xr.Dataset({"u": ("time", put(np.rint(100 * u), 600).astype(np.int16), attrs)})
    assert_allclose(taps(fit(y, xr.decode_cf(packed))), taps(fit(y, put(np.round(u, 2), np.nan))), atol=1e-6)


@pytest.mark.parametrize(("missing", "message"), [("NA", "missing must be"), ({"v": 0}, "missing names 'v'")])
def test_bad_declarations(missing, message):
    with pytest.raises(ValueError, match=message):
        ssmikf.FIR(*record(), missing=missing)
