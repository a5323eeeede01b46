import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from simulated import KERNELS

from ssmikf import kernels
from ssmikf.engines.dense.closed_forms import kernel_matrix


@pytest.mark.parametrize("name", [name for name in KERNELS if "+" not in name])
@given(st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_chains_reproduce_the_closed_forms(name, places):
    kernel = kernels.get(KERNELS[name])
    values = {
        h.name: h.lower * (h.upper / h.lower) ** x if h.lower > 0 else h.lower + (h.upper - h.lower) * x
        for h, x in zip(kernel.hypers(25), places)
    }
    expected = kernel_matrix(kernel, 25, values)
    assert_allclose(kernel.matrix(25, **values), expected, atol=1e-9 * expected.max())


def test_the_papers_own_notation():
    t = np.arange(1, 9)
    i, j = t[:, None], t
    assert_allclose(kernels.TC(beta=-np.log(0.8)).matrix(8), np.minimum(0.8**i, 0.8**j))
    dc = kernels.DC(alpha=-np.log(0.8) / 2, delta=-np.log(0.6))
    assert_allclose(dc.matrix(8), 0.6 ** abs(i - j) * 0.8 ** ((i + j) / 2))
    late = np.maximum(i, j)
    assert_allclose(kernels.SS(beta=0.2).matrix(8), np.exp(-0.2 * (i + j + late)) / 2 - np.exp(-0.6 * late) / 6)
    assert_allclose(kernels.SS(1, beta=0.2).matrix(8), kernels.TC(beta=0.2).matrix(8))
    # Proposition 3.2: with beta = 2 alpha = 1 / gamma = C², (19a) is TC.
    assert_allclose(0.2 * kernels.SSMiS1General().matrix(8, alpha=0.1, beta=0.2, gamma=5), np.exp(-0.2 * late))


def test_draws_have_the_kernels_covariance():
    kernel = kernels.SS(beta=0.1) + kernels.DC(alpha=0.3, delta=0.5)
    assert_allclose(np.cov(kernel.draw(6, 40_000).T), kernel.matrix(6), atol=0.015)
    assert_allclose(kernel.draw(6, 2), kernel.draw(6, 2))


def test_a_million_lags_neither_underflow_nor_drift():
    chain = kernels.TC(beta=1e-5).chain(10**6)
    assert_allclose(chain.output[-1, 0] ** 2 * chain.initial[0, 0], np.exp(-10), rtol=1e-12)
    assert np.isfinite(kernels.SS(beta=3.0).draw(10**6)).all()


def test_bad_kernels_are_named():
    with pytest.raises(ValueError, match="unknown kernel 'tx'"):
        kernels.get("tx")
    with pytest.raises(TypeError, match="no hyperparameter 'rho'"):
        kernels.TC(rho=0.5)
    with pytest.raises(ValueError, match="beta.*positive"):
        kernels.TC(beta=-1)
    with pytest.raises(TypeError, match="needs values"):
        kernels.DC(alpha=1).matrix(3)


def test_a_users_sde_gives_the_built_in_kernel():
    bounds = {"beta": (0.001, 5)}
    for mine in (
        kernels.SSMi(lambda beta: -beta, lambda t, beta: np.exp(-beta * t) / (t + 1), 1, params=bounds),
        kernels.SSMi(lambda beta: -beta, lambda t: 1 / (t + 1), 1, fade=lambda beta: beta, params=bounds),
    ):
        assert_allclose(mine.matrix(30, beta=0.1), kernels.SSMiS2(beta=0.1).matrix(30), rtol=1e-10)
    mine = kernels.SSMi([[0, 1], [-1.01, -0.2]], [0, 1], [1, 0], fade=0.5)
    assert_allclose(mine.matrix(30), kernels.OscRest(alpha=0.1, gamma=0.5, omega=1).matrix(30), atol=1e-13)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"A": [[1, 2]]}, "A has shape"),
        ({"B": [1, 1]}, "B has shape"),
        ({"C": [1, 1]}, "C has shape"),
        ({"O": -1}, "positive semidefinite"),
        ({"B": 0}, "is zero"),
        ({"B": np.nan}, "B is not finite"),
        ({"A": lambda rate: -rate}, "A takes 'rate'"),
        ({"B": lambda t: 1 if t < 2 else 0}, "array of times"),
        ({"params": {"a": (2, 1)}}, "bounds of 'a'"),
    ],
)
def test_a_bad_sde_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        kernels.SSMi(**{"A": -1, "B": 1, "C": 1} | arguments)


@pytest.mark.parametrize("name", kernels.CATALOGUE)
def test_only_the_walks_are_not_stable(name):
    assert kernels.get(name).stability().status == ("not stable" if name.startswith("rw") else "stable")


@pytest.mark.parametrize(
    ("kernel", "status", "reason"),
    [
        (kernels.SSMi(-1, 1, 1), "not stable", "part 3"),
        (kernels.SSMi(-1, lambda t: (1 + t) ** -0.5, 1), "not stable", "part 3"),
        (kernels.SSMi(-1, lambda t: (1 + t) ** -0.6, 1), "stable", "part 1"),
        (kernels.SSMi(-np.eye(2), [1, 1], [1, 0]), "not stable", "does not fade"),
        (kernels.SSMi(-np.eye(2), lambda t: [np.exp(-t), 1], [1, 0]), "undecided", "not clearly"),
        (kernels.SSMi(np.diag([-1, 0]), [1, 1], [1, 0], fade=1), "undecided", "does not apply"),
        (kernels.SSMi(0.01, 0, 1, 1), "not stable", "does not decay"),
        (kernels.SSMi(lambda a: a, 0, 1, 1, params={"a": (-1, 0.1)}), "undecided", "depends on a"),
        (kernels.get("tc+rw1"), "not stable", "in rw1"),
        (kernels.get("tc+osc"), "stable", "every term"),
    ],
)
def test_stability_verdicts(kernel, status, reason):
    assert kernel.stability().status == status and reason in kernel.stability().reason
