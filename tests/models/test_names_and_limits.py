"""Awkward names, unknown variances, and places with no terminal."""

import csv
import io
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from saved_models import MODELS, table
from simulated import record, three_states

import ssmikf
from ssmikf import progress

Y, U = record(120)


def test_names_stay_text_in_latex_and_csv():
    name = r'=a_b, 5% & "c" {\d}^'
    summary = ssmikf.FIR({f"y{name}": Y}, {name: U}, 5, kernel="tc", noise=0).fit().summary()
    latex = summary.as_latex()
    escaped = r'=a\_b, 5\% \& "c" \{\textbackslash{}d\}\textasciicircum{}'
    assert latex.count(escaped) == summary.as_text().count(name) > 4
    cells = [cell for row in csv.reader(io.StringIO(summary.as_csv())) for cell in row]
    assert {f"gain of {name}", f"y{name}", f"'{name}.snr"} <= {*cells}
    assert sum(name in cell for cell in cells) == summary.as_text().count(name) - 1  # the equation has two


@pytest.mark.parametrize("name", ["scale", "draw", "chain", "effect", "effects"])
def test_an_input_takes_no_other_name_in_a_sample(name):
    res = ssmikf.FIR(Y, {name: U}, 15, kernel="tc", noise=0).fit()
    draws = res.sample(20, 1, warmup=10)
    assert draws.scale.mean() == pytest.approx(res.scale, rel=0.3)
    assert draws[f"{name}.values"].mean(["chain", "draw"]).sum() == pytest.approx(1, abs=0.1)
    assert list(draws.effects.effect) == ["const"]


def test_a_parameter_of_unknown_variance_has_no_p_value():
    model = ssmikf.FIR(Y, U, 15, kernel="tc", noise=1)
    with model.fix_params({"ar.L1": 0.1}):
        res = model.fit()
    unknown = np.isnan(res.bse)
    assert list(unknown) == [False, False, True]
    assert list(np.isnan(res.t_test(np.eye(3)[1:]).pvalue)) == list(unknown[1:])
    for restriction in [0, 0, 1], [0, 1, 1], np.eye(3)[1:]:
        assert np.isnan([res.wald_test(restriction, scalar=True).pvalue, res.f_test(restriction).pvalue]).all()
    assert 0 <= res.wald_test(np.eye(3)[1], scalar=True).pvalue < 0.05
    assert np.isnan(res.cov_params(column=2))


@pytest.mark.filterwarnings("ignore:The output integrates")
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.filterwarnings("ignore:The response to u has not died away")
def test_a_pickle_is_about_the_size_of_the_saved_file(name, tmp_path):
    res = MODELS[name](table())
    res.summary()  # which fills the caches
    res.save(tmp_path / "model.nc")
    assert len(pickle.dumps(res)) < 2 * (tmp_path / "model.nc").stat().st_size


def test_results_with_a_kernel_of_ones_own_pickle():
    cloudpickle = pytest.importorskip("cloudpickle")  # for the kernel's lambdas
    res = ssmikf.FIR(Y, U, 8, kernel=three_states(), noise=0).smooth([10, 0.2, 0.5, 0.1])
    assert pickle.loads(cloudpickle.dumps(res)).llf == pytest.approx(res.llf)


def test_too_many_correlated_outputs_are_refused_at_once():
    outputs = np.random.default_rng(0).standard_normal((400, 100))
    with pytest.raises(ValueError, match="100 correlated outputs needs 500 rows .* there are 400"):
        ssmikf.FIR(outputs, record()[1], correlated=True).fit()


TERMINAL = """
import io, sys
from ssmikf import progress
sys.stderr = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
progress.DELAY = 0
with progress.watching("fit"):
    progress.tick()
print(bool(sys.stderr.getvalue()))
"""


@pytest.mark.parametrize(("setting", "shown"), [({}, "True"), ({"TQDM_DISABLE": "1"}, "False")])
def test_the_environment_can_turn_the_bar_off(setting, shown):
    environment = {name: value for name, value in os.environ.items() if name != "TQDM_DISABLE"} | setting
    assert subprocess.check_output([sys.executable, "-c", TERMINAL], env=environment, text=True).strip() == shown


def test_a_fit_needs_no_standard_error(monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(sys, "stderr", None)
    with progress.watching("fit"):
        assert ssmikf.FIR(Y, U, 5, kernel="tc", noise=0).fit().mle_retvals["converged"]
