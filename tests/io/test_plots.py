import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from saved_models import MODELS, table
from simulated import dated

from ssmikf import FIR
from ssmikf.io import plots


@pytest.fixture(autouse=True)
def closing():
    yield
    plt.close("all")


@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_an_overview_with_something_on_each_axes(name):
    figure = MODELS[name](table()).plot()
    figure.savefig(io.BytesIO(), format="png", dpi=20)
    assert all(ax.has_data() for ax in figure.axes if ax.axison)


@pytest.fixture(scope="module")
def res():
    y, u = dated()
    return FIR(
        y.rename(r"$\cost$").set_axis(y.index[0] + (y.index - y.index[0]) / 4), u.a.values, 20, kernel="tc", noise=1
    ).fit()


def test_the_response_is_drawn_in_time_units_on_the_given_axes(res):
    figure, ax = plt.subplots()
    assert res.plot_impulse_response(ax, alpha=0.1) is figure
    band, (estimate, zero, *_) = res.get_impulse_response(0.1).isel(input=0), ax.lines
    assert_allclose(estimate.get_xydata().T, [6 * band.lag, band.estimate])
    assert_allclose(zero.get_ydata(), band.upper - band.estimate)
    assert ax.get_xlabel() == "lag (hours)"
    figure.savefig(io.BytesIO())  # the name is not valid mathematics
    with pytest.raises(ValueError, match="needs 2 by 1 axes"):
        res.plot_bode(ax)


def test_bode_components_and_profiles(res):
    per_hour, decibels = res.plot_bode().axes[0].lines[0].get_data()
    assert_allclose(10 ** (decibels / 20), res.get_frequency_response(hertz=per_hour / 3600).estimate[0])
    assert [ax.get_ylabel() for ax in res.plot_components().axes] == ["u", "trend", "noise"]
    x, height = res.plot_profile("ar.L1").axes[0].lines[0].get_data()
    assert_allclose(np.interp(res.conf_int(method="profile").loc["ar.L1"], x, height), -1.92, atol=0.1)


def test_a_million_lags_are_drawn_as_an_envelope_that_keeps_every_peak():
    estimate = np.zeros((1, 10**6))
    estimate[0, 777_777] = 5.0
    fields = {
        name: (("input", "lag"), estimate + shift) for name, shift in [("estimate", 0), ("lower", -1), ("upper", 1)]
    }
    figure = plots.response(
        xr.Dataset(fields, {"input": ["u"], "lag": np.arange(10**6)}, {"alpha": 0.05}), "y", plots.Step(), "", None
    )
    drawn = figure.axes[0].lines[0].get_ydata()
    assert len(drawn) < 5000 and drawn.max() == 5


@pytest.fixture(scope="module")
def weekly():
    y, u = (each.set_axis(pd.date_range("2020-01-05", periods=400, freq="W")) for each in dated())
    return FIR(y, u.rename(columns={"b": r"_$\b$"}), {"a": 90, r"_$\b$": 3}, kernel="tc", noise=0).fit()


def test_panels_share_lags_in_weeks_and_fit_what_is_shown(weekly):
    first, second = weekly.plot_step_response().axes
    assert first.get_xlabel() == "lag (weeks)" and first.get_xlim() == second.get_xlim()
    assert 10 < first.lines[0].get_xdata().max() < first.get_xlim()[1] < 45


def test_the_heat_map_and_the_stack_show_the_estimates(weekly):
    mesh = weekly.plot_heatmap().axes[0].collections[0]
    taps = mesh.get_array().filled(np.nan)
    assert_allclose(taps, weekly.get_impulse_response().estimate[:, : taps.shape[1]])
    assert mesh.norm(0.0) == 0.5
    parts = weekly.get_components(baseline=-5, totals="Y").estimate.values
    rises, _, _, falls = weekly.plot_contributions(baseline=-5, totals="Y").axes[0].containers
    assert_allclose([(bar.get_y(), bar.get_height()) for bar in rises], parts[[2, 0]].T)
    assert_allclose([bar.get_y() for bar in falls], parts[2] + parts[1])


@pytest.mark.parametrize("method", ["plot", "plot_contributions"])
def test_legends_cover_nothing(weekly, method):
    figure = getattr(weekly, method)()
    figure.draw_without_rendering()
    legends = [ax.get_legend().get_window_extent() for ax in figure.axes if ax.get_legend()]
    others = [each.get_window_extent() for ax in figure.axes for each in (ax, ax.title)]
    assert legends and not any(legend.padded(-1).overlaps(other) for legend in legends for other in others)
