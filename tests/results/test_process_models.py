import runpy
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from ssmikf import FIR
from ssmikf.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
U, NOISE, OTHER = np.random.default_rng(0).standard_normal((3, 800))
SECONDS = pd.to_timedelta(0.5 * np.arange(800), unit="s")


@pytest.fixture(autouse=True)
def closing():
    yield
    plt.close("all")


def sampled(numerator, denominator, u, delay=0):
    b, a, _ = signal.cont2discrete((numerator, denominator), 1)
    return signal.lfilter(np.append(np.zeros(delay), b[0]), a, u)


def assert_finds(band, truth, precision):
    assert (np.abs(band.estimate - truth) < 4 * band.sd).all() and (band.sd < precision * np.abs(truth)).all()


@pytest.mark.parametrize(("pole", "margin"), [(0.0, 1.2), (0.9, 1.6)])
def test_step_tests_are_read_as_well_as_by_curve_fit(pole, margin):
    trial = runpy.run_path(str(EXAMPLES / "compare" / "process_models.py"))["trial"]
    errors, covered = np.stack([trial(seed, pole) for seed in range(500, 504)], axis=1)
    ours, theirs = np.sqrt(np.mean(errors**2, axis=(0, 2)))
    assert ours < margin * theirs and covered[:, 0].mean() > 0.7


def test_the_example_tunes_a_sound_loop(capsys):
    names = runpy.run_path(str(EXAMPLES / "pi_loop.py"))
    assert_finds(names["process"], [2, 20, 80], 0.1)
    assert 55 < float(capsys.readouterr().out.split("margin")[1].split()[0]) < 68


@pytest.fixture(scope="module")
def ringing():
    y = sampled([1e6], [25, 1, 1], U, 7) + 5e4 * NOISE
    return FIR(pd.Series(y, SECONDS, name="y"), pd.Series(U, SECONDS, name="u")).fit()


def test_a_second_order_plant_is_given_in_seconds_and_hertz(ringing):
    process = ringing.get_process(2)
    assert_finds(process, [1e6, 3.5, 25, 25, 1 / (5 * np.pi), 0.1], 0.02)
    assert process.time_unit == "s" and process.steps.sel(parameter="delay") == pytest.approx(7, abs=0.1)
    assert process.fit > 95 > 70 > ringing.get_process(1).fit
    assert_finds(ringing.get_modes(), np.array([[1 / (5 * np.pi), 0.1]]), 0.02)
    line = ringing.plot_process(2).axes[0].lines[-1]
    assert_allclose(line.get_ydata()[:90], sampled([1e6], [25, 1, 1], np.ones(90), 7), atol=3e4)
    assert_allclose(ringing.plot_modes().axes[0].lines[0].get_xydata(), ringing.get_modes().estimate)
    with pytest.raises(ValueError, match="order must be a whole number from 1 to 2"):
        ringing.get_process(3)


def test_seconds_and_hertz_lie_beside_steps(ringing):
    taps = ringing.get_impulse_response()
    assert_allclose(taps.seconds, 0.5 * taps.lag)
    hertz = np.array([0.01, 0.06, 0.16])
    found = ringing.get_frequency_response(hertz=hertz).isel(input=0)
    assert_allclose([found.hertz, found.frequency], [hertz, hertz / 2])
    s = 1j * np.pi * hertz
    assert_allclose(found.phase, np.angle(1 / (25 * s**2 + s + 1)) - 7.5 * s.imag, atol=0.1)
    with pytest.raises(ValueError, match="none above 1, half the sampling rate"):
        ringing.get_frequency_response(hertz=[2])
    with pytest.raises(ValueError, match="hertz needs rows"):
        FIR(U, U, 3, kernel="tc", noise=0).fit().get_frequency_response(hertz=[0.1])


def test_bode_shows_the_plateau_and_the_phase_without_the_delay(ringing):
    top, bottom = ringing.plot_bode().axes
    assert top.lines[0].get_ydata()[0] == pytest.approx(120, abs=0.2) and not top.patches
    hertz, phase = bottom.lines[0].get_data()
    assert np.interp(0.2, hertz, phase) == pytest.approx(-194, abs=8) and "3.5 s" in bottom.get_ylabel()
    u = signal.sosfilt(signal.butter(12, 0.3, output="sos"), U)
    (shade,) = FIR(u + 0.1 * NOISE, u, 30, kernel="tc", noise=0).fit().plot_bode().axes[0].patches
    assert 0.15 < shade.get_x() < 0.3 and shade.get_x() + shade.get_width() == pytest.approx(0.5)


def test_a_summary_starts_with_the_plant_and_fits_on_a_screen():
    res = FIR(pd.Series(sampled([2], [10, 1], U, 6) + 0.01 * NOISE, SECONDS), U, 99, kernel="dc", noise=8).fit()
    lines = res.summary().as_text().splitlines()
    assert [float(each) for each in lines[4].split()[-6::2]] == pytest.approx([3.5, 8, 18], abs=0.5)
    assert len(lines) <= 24 and max(map(len, lines)) <= 84 and "ar.L8" not in "".join(lines)
    assert "ar.L8" in res.summary(full=True).as_text()


def test_modes_come_strongest_first_with_intervals_that_cover():
    truth = np.array([[0.04, 0.08], [0.17, 0.02]])
    errors = []
    for seed in range(5):
        u, noise = np.random.default_rng(seed).standard_normal((2, 800))
        y = sampled([1], [8, 1], u, seed)
        for (frequency, damping), size in zip(truth * [2 * np.pi, 1], (1, 0.1)):
            y += sampled([size * frequency**2], [1, 2 * damping * frequency, frequency**2], u, seed)
        modes = FIR(y + 0.15 * noise, u, 250, kernel="tc", noise=0).fit().get_modes()
        errors.append((modes.estimate.values - truth) / modes.sd.values)
    assert 0.5 < np.sqrt(np.mean(np.square(errors))) < 1.6


def test_a_plant_of_higher_order_keeps_its_gain_and_has_no_modes():
    res = FIR(sampled([2], 125 * np.poly([-0.2] * 3), U) + signal.lfilter([0.01], [1, -0.9], NOISE), U).fit()
    process = res.get_process()
    gain, delay, time_constant = process.estimate.values
    assert gain == pytest.approx(res.get_gain().estimate.item(), rel=0.02) and process.fit > 90
    assert delay + time_constant == pytest.approx(15, rel=0.15)
    assert res.get_modes().sizes["mode"] == 0


def test_an_integrator_has_a_rate_for_its_gain():
    y = pd.Series(sampled([0.1], [10, 1, 0], U, 5) + 0.05 * NOISE, SECONDS)
    with pytest.warns(UserWarning, match="integrates"):
        process = FIR(y, U).fit().get_process()
    assert process.integrates
    assert_finds(process, [0.2, 2.5, 5], 0.1)


@pytest.mark.parametrize("correlated", [False, True])
def test_each_output_and_input_has_its_own_model(correlated):
    y = {"p": sampled([2], [6, 1], U, 3) + 0.05 * NOISE, "q": sampled([-1], [3, 1], U, 8) + 0.05 * NOISE[::-1]}
    res = FIR(y, {"a": U, "idle": OTHER}, 60, kernel="dc", noise=0, correlated=correlated).fit()
    process = res.get_process()
    assert_finds(process.sel(input="a"), np.array([[2, 3, 6], [-1, 8, 3]]), 0.25)
    assert process.estimate.sel(input="idle", parameter="delay").isnull().all()
    assert "gain of a on q" in res.summary().as_text() and len(res.plot_process().axes) == 4


def test_the_command_validates_and_prints_a_process_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = pd.DataFrame({"time_s": 2.0 * np.arange(800), "u": U, "y": sampled([2], [10, 1], U, 6) + 0.01 * NOISE})
    data[:500].to_csv("test.csv", index=False)
    data[500:].to_csv("later.csv", index=False)
    assert main(shlex.split("fit test.csv --output y --input u --save m.nc --table taps.csv --process --modes")) == 0
    printed = capsys.readouterr().out
    assert float(printed.split("\ndelay")[1].split()[0]) == pytest.approx(12, abs=0.1) and "No mode" in printed
    assert_allclose(pd.read_csv("taps.csv").eval("seconds - 2 * lag"), 0)
    assert main(shlex.split("compare m.nc later.csv --table out.csv --plot out.png --horizon 3")) == 0
    table = pd.read_csv("out.csv")
    fit = 100 * (1 - (table.error**2).mean() ** 0.5 / table.observed[table.error.notna()].std(ddof=0))
    assert fit > 96 and f"y, 3 steps ahead: fit {fit:.1f}%" in capsys.readouterr().out
    assert main(shlex.split("compare later.csv")) == 1 and "saved model" in capsys.readouterr().err
    assert main(shlex.split("compare later.csv --output y --input u --horizon 2")) == 1
