"""Published answers on public records. They run when pytest is given --data=FOLDER."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import signal
from scipy.io import wavfile

import ssmikf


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
