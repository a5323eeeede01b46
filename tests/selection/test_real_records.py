"""Published answers on public records. They run when pytest is given --data=FOLDER."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from scipy.io import wavfile

import ssmikf
from ssmikf.terms import Categorical, Lags, Smooth, Trend

HEATERS = pytest.mark.xfail(strict=True, reason="the default fits the heater records worse than ARX does")


def test_gas_furnace_gives_the_box_jenkins_answer(read):
    data = read("gas_furnace")
    res = ssmikf.FIR(data.co2, data.gas_rate, 20, noise=2).fit()
    assert_allclose(res.impulse_responses(6), [0, 0, 0, -0.5, -0.7, -0.8, -0.5], atol=0.12)
    assert_allclose(res.get_gain().estimate, -3.3, atol=0.15)


def test_hair_dryer_simulates_its_second_half(read):
    data = read("hair_dryer")
    res = ssmikf.FIR(data.temperature[:500], data.voltage[:500]).fit()
    assert ssmikf.databank.fit(data.temperature[500:], res.forecast(500, inputs=data.voltage)) >= 85


def test_a_room_response_is_recovered_from_speech(data_folder):
    speech, room = (wavfile.read(data_folder / f"{name}_16k.wav")[1].astype(float) for name in ("speech", "room_ir"))
    heard = signal.fftconvolve(speech, room)[: len(speech)]
    heard += heard.std() * 10**-1.5 * np.random.default_rng(0).standard_normal(len(heard))
    res = ssmikf.FIR(heard, speech, len(room) - 1, kernel="dc", noise="white", initial="pw").fit()
    assert np.linalg.norm(res.impulse_responses(len(room) - 1) - room) < 0.015 * np.linalg.norm(room)


def test_groundwater_heads_are_predicted_from_the_files_as_they_load(read):
    head, rain, evap = (
        read(f"groundwater_{k}", index_col="date", parse_dates=True)[k] for k in ("head", "rain", "evap")
    )
    res, later = ssmikf.FIR(head[:"2004"], [rain, evap]).fit(), head["2005":]
    assert ssmikf.databank.fit(later, res.forecast(later.index[-1])[later.index]) >= 69.4


def test_tokyo_rainfall_peaks_in_the_rainy_season(read):
    data = read("tokyo_rainfall", index_col="day")
    res = ssmikf.Smoother(data.rainy, family="binomial", trials=data.n).fit()
    assert 160 < res.get_curve().estimate.idxmax() < 195
    assert res.particle_filter().llf == pytest.approx(res.llf, abs=1)


def test_chicago_agrees_with_the_published_relative_risk(read):
    data = read("chicago_nmmaps", index_col="date", parse_dates=True)
    earlier = data.temp.rolling(3).mean().shift().rename("earlier")
    terms = [Lags(data.pm10, 15), Smooth(data.temp), Smooth(earlier), Trend(), Categorical(data.dow)]
    risk = ssmikf.Additive(data.death, terms, "negbin").fit().get_relative_risk(10, cumulative=True).isel(lag=-1)
    assert 0.992 < risk.estimate < 1.008 and risk.lower < 0.9998 < risk.upper  # dlnm's interval and estimate


def test_chicago_with_no_settings_has_a_short_window_and_is_not_linear(read):
    data = read("chicago_nmmaps", index_col="date", parse_dates=True)
    with pytest.warns(UserWarning, match="temp does not act linearly"):
        res = ssmikf.FIR(data.death, data.temp, family="poisson").fit()
    assert len(res.model.lags["temp"]) < 400  # the seasons are no response


@pytest.mark.parametrize(("name", "most"), [("tclab_step", 0.1), ("robot_arm", 0.06)])
def test_responses_that_outlast_their_record_simulate_as_well_as_arx(read, name, most):
    data = read(name)
    u, y, cut = data.iloc[:, -2], data.iloc[:, -1], int(0.7 * len(data))
    with warnings.catch_warnings(action="ignore"):  # the arm's high frequencies were never excited
        res = ssmikf.FIR(y[:cut], u).fit()
    assert np.mean((res.forecast(len(y) - cut) - y[cut:]) ** 2) < most**2 * y[cut:].var()


@HEATERS
def test_the_heaters_have_their_gains_and_are_coupled(read):
    data = read("tclab_two_heaters", index_col="time_s")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The response to .* has not died away")
        first, second = (ssmikf.FIR(data[name], data[["Q1", "Q2"]]).fit() for name in ("T1", "T2"))
    assert first.get_gain().estimate.sel(input="Q1") > 0.34
    assert second.get_step_response().lower.sel(input="Q1", lag=200) > 0


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_direct_term_does_not_pass_for_an_unstable_pole(read):
    data = read("cd_player_arm")
    res = ssmikf.FIR(data.y2[:1433], data[["u1", "u2"]]).fit()
    assert ssmikf.databank.fit(data.y2[1433:], res.forecast(615)) > 70
