"""Responses of thousands of rough taps: the search, the bands, the reverberation time and the command."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from scipy.io import wavfile

import ssmikf
from ssmikf.cli import main
from ssmikf.posterior.reverberation import schroeder
from ssmikf.selection.proposers.reverberant import outlines

RATE = 8000
LAGS = np.arange(8000)
SWEEP = signal.chirp(np.arange(16_000), 0.002, 16_000, 0.5, "logarithmic", phi=-90)
PLAYED = np.pad(SWEEP, (0, 6000))


def room(rng, delay=300):
    """Echoes that fall by 60 dB in 4,100 steps, above a floor that no record here can show."""
    return np.pad(rng.standard_normal(len(LAGS)) * (np.exp(-LAGS / 600) + 1e-4), (delay, 0))


def heard(played, taps, rng, noise=0.03):
    clean = signal.fftconvolve(played, taps)[: len(played)]
    return clean + noise * clean.std() * rng.standard_normal(len(played))


def error(estimate, taps):
    return np.linalg.norm(np.pad(estimate, (0, len(taps)))[: len(taps)] - taps) / np.linalg.norm(taps)


def t20(taps):
    decay = 10 * np.log10(np.cumsum(taps[::-1] ** 2)[::-1] / (taps @ taps))
    lags = np.flatnonzero((decay < -5) & (decay > -25))
    return -60 / np.polyfit(lags, decay[lags], 1)[0]


def test_a_room_is_found_with_its_delay_and_bands_that_hold_in_its_tail():
    rng = np.random.default_rng(0)
    taps = room(rng)
    res = ssmikf.FIR(heard(PLAYED, taps, rng), PLAYED).fit()
    band = res.get_impulse_response().isel(input=0, lag=slice(len(taps)))
    inside = ((band.lower <= taps) & (taps <= band.upper)).values
    assert error(band.estimate.values, taps) < 0.025 and not band.estimate[:20].any()
    assert 0.93 < inside[300:2300].mean() < 0.99 and inside[-1000:].mean() > 0.95
    assert band.sd[-1] < 0.3 * band.sd[500]
    assert res.get_reverberation().estimate.item() == pytest.approx(t20(taps), rel=0.005)
    assert "reverberation of u" in res.summary().as_text()


def test_low_frequencies_that_linger_get_their_own_decay():
    rng = np.random.default_rng(1)
    quick, slow = (signal.lfilter([1], poles, rng.standard_normal(len(LAGS))) for poles in ([1, -1.2, 0.6], [1, -0.98]))
    taps = quick * np.exp(-LAGS / 300) + 0.02 * slow * np.exp(-LAGS / 900)
    played = rng.standard_normal(40_000)
    y = heard(played, taps, rng, 0.2)[8000:]  # the plant is not at rest
    ours = ssmikf.FIR(y, played[8000:]).fit()
    single = ssmikf.FIR(y, played[8000:], len(taps), kernel="dc", noise=0).fit()
    assert len(ours.kernels) == 2 and ours.model.problem.spec.noise.white and ours.llf > single.llf + 100
    assert error(ours.impulse_responses(6000), taps) < error(single.impulse_responses(6000), taps)


@pytest.mark.parametrize(
    "taps",
    [np.exp(-LAGS / 1000), np.exp(-LAGS / 1000) * np.sin(0.3 * LAGS), np.bincount([0, 900, 2500], [1, 0.5, 0.3])],
    ids=["slow", "mode", "echoes"],
)
def test_other_long_responses_are_left_to_the_knots(taps):
    rng = np.random.default_rng(2)
    for played in PLAYED, rng.standard_normal(len(PLAYED)):
        for truth, found in (taps, False), (room(rng), True):
            setup = ssmikf.FIR(heard(played, truth, rng), played, 1, kernel="tc", noise=0).setup
            request = setup.request._replace(lags={"u": None})
            assert bool(outlines(setup.records, request)) == found


def test_schroeders_gradient():
    energies = np.random.default_rng(0).exponential(size=300) * np.exp(-np.arange(300) / 25)
    change = 1e-7 * energies * np.cos(np.arange(300) / 9)
    value, gradient = schroeder(energies, 20)
    assert np.exp(value) == pytest.approx(t20(energies**0.5))
    assert schroeder(energies + change, 20)[0] - value == pytest.approx(gradient @ change, rel=1e-4)


def test_the_band_of_the_reverberation_time_covers_and_is_not_wide():
    scores = []
    for seed in range(24):
        rng = np.random.default_rng(seed)
        taps = rng.standard_normal(120) * np.exp(-np.arange(120) / 20)
        played = rng.standard_normal(2000)
        res = ssmikf.FIR(heard(played, taps, rng, 0.1), played, 119, kernel="di", noise=0, initial="pw").fit()
        time = res.get_reverberation(conditional=True)
        scores.append((time.estimate.item() - t20(taps)) / time.sd.item())
    assert 0.4 < np.sqrt(np.mean(np.square(scores))) < 1.4


def test_the_reverberation_time_is_in_seconds_and_refuses_nonsense():
    rng = np.random.default_rng(0)
    played = pd.Series(rng.standard_normal(500), pd.timedelta_range(0, periods=500, freq="10ms"))
    table = pd.DataFrame({k: heard(played, 0.8 ** np.arange(60), rng, 1e-3) for k in "ab"}, played.index)
    res = ssmikf.FIR(table, played, 59, kernel="tc", noise=0).fit()
    assert_allclose(res.get_reverberation(30).estimate, -0.03 / np.log10(0.8), rtol=0.01)
    assert res.get_reverberation().units == res.channels["a"].get_reverberation().units == "s"
    assert np.isnan(ssmikf.FIR(table.a, played, 0, kernel="tc", noise=0).fit().get_reverberation().estimate).all()
    for fall in 0, "20", np.nan:
        with pytest.raises(ValueError, match="fall must be"):
            res.get_reverberation(fall)


def test_two_wav_files_give_a_stereo_response(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(3)
    taps = np.column_stack([room(rng), room(rng)]) / 200
    wavfile.write("sweep.wav", RATE, np.rint(np.column_stack([SWEEP, SWEEP]) * 2**14).astype(np.int16))
    wavfile.write("mic.wav", RATE, np.column_stack([heard(PLAYED / 2, each, rng) for each in taps.T]).astype("f4"))
    assert main(["fit", "sweep.wav", "mic.wav", "--wav", "room.wav"]) == 0
    rate, found = wavfile.read("room.wav")
    assert rate == RATE and max(error(*pair) for pair in zip(found.T, taps.T, strict=True)) < 0.025
    printed = capsys.readouterr().out
    assert "reverberation of sweep.1 on mic.2 (s)" in printed and f"{len(PLAYED)}" in printed

    pd.DataFrame({"u": SWEEP[-200:], "y": rng.standard_normal(200)}).to_csv("untimed.csv", index=False)
    untimed = "untimed.csv --input u --output y --lags 3 --kernel tc --noise 0"
    for line, cause in (f"{untimed} --wav a.wav", "with times"), ("sweep.wav mic.wav --wav mic.wav", "overwritten"):
        assert main(["fit", *line.split()]) == 1 and cause in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main(["fit", "sweep.wav"])
    assert "are required" in capsys.readouterr().err and not Path("a.wav").exists()
