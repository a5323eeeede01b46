import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from simulated import KERNELS, lagged, record, taps

import ssmikf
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
        (kernels.SSMi(-1, lambda t: (1 + t) ** -0.505, 1), "undecided", "not clearly"),
        (kernels.SSMi(np.diag([-1, 0]), [1, 1], [1, 0], fade=1), "undecided", "does not apply"),
        (kernels.SSMi(0.01, 0, 1, 1), "not stable", "does not decay"),
        (kernels.SSMi(lambda a: a, 0, 1, 1, params={"a": (-1, 0.1)}), "undecided", "depends on a"),
        (kernels.get("tc+rw1"), "not stable", "in rw1"),
        (kernels.get("tc+osc"), "stable", "every term"),
    ],
)
def test_stability_verdicts(kernel, status, reason):
    assert kernel.stability().status == status and reason in kernel.stability().reason


TURN = np.array([[0.8, 0.6], [-0.6, 0.8]])


@pytest.mark.parametrize(
    ("A", "B", "C", "status", "reason"),
    [
        (-np.eye(2), lambda t: [np.exp(-t), 1], [1, 0], "stable", "part 1"),
        (TURN @ np.diag([-1, -2]) @ TURN.T, lambda t: TURN @ [np.exp(-t), 1 + 0 * t], TURN[:, 0], "stable", "part 1"),
        ([[-1, 1], [0, -2]], lambda t: [np.exp(-t), (1 + t) ** -0.3], [1, 0], "not stable", "part 2"),
        # Its gain is zero, so the integral (17) is finite and says nothing.
        ([[0, 1], [-1, -1]], lambda t: [0, (1 + t) ** -0.3], [0, 1], "not stable", "(15)"),
    ],
)
def test_condition_15_agrees_with_the_sums_that_it_bounds(A, B, C, status, reason):
    kernel = kernels.SSMi(A, B, C)
    assert kernel.stability().status == status and reason in kernel.stability().reason
    matrix = kernel.matrix(800)
    waves = np.cos(np.outer(np.arange(800), [0, 1]))
    short, long = (np.abs(matrix[:n, :n] @ waves[:n]).sum(axis=0).max() for n in (200, 800))
    assert long < 1.001 * short if status == "stable" else long > 1.5 * short


def test_a_rank_one_kernel_shrinks_the_regression_on_its_shape():
    shape = np.hanning(14)[1:-1]
    y, u = record(120, g=-0.05 * shape, sd=0.5)
    options = {"noise": "white", "trend": "n", "initial": "pw"}
    res = ssmikf.FIR(y, u, 15, kernel=kernels.RankOne(1e9 * shape), **options).fit()
    column = lagged(u, range(12)) @ shape
    slope = column @ y / (column @ column)
    # The likelihood's optimum has a closed form, which is James and Stein's factor.
    factor = 1 - np.sum((y - slope * column) ** 2) / 119 / (slope**2 * column @ column)
    assert_allclose(taps(res)[0], np.pad(factor * slope * shape, (0, 4)), rtol=1e-3, atol=1e-12)
    assert (ssmikf.cross_check(res) < 1e-7).all(axis=None)


def test_a_rank_one_kernel_allows_for_the_unknown_past():
    shape = np.hanning(24)[1:-1]
    for seed in range(3):
        res = ssmikf.FIR(*record(200, seed, sd=0.3, g=shape), 30, kernel=kernels.RankOne(shape), noise=0).fit()
        assert res.scale == pytest.approx(0.09, rel=0.3)
    assert (ssmikf.cross_check(res) < 1e-7).all(axis=None)


def test_a_sum_of_rank_one_kernels_finds_the_right_candidate(tmp_path):
    right, wrong = np.random.default_rng(0).standard_normal((2, 30)) * 0.9 ** np.arange(30)
    kernel = kernels.RankOne(wrong) + kernels.RankOne(right) + kernels.TC()
    for seed in range(4):
        y, u = record(150, seed, sd=1, g=right)
        res, broad = (ssmikf.FIR(y, u, 29, kernel=each, noise=0).fit() for each in (kernel, "dc"))
        assert res.params[1] > 30 * res.params[0]
        assert np.linalg.norm(taps(res) - right) < np.linalg.norm(taps(broad) - right) / 1.5
    res.save(tmp_path / "fit.nc")
    assert_allclose(taps(ssmikf.load(tmp_path / "fit.nc")), taps(res))


@pytest.mark.parametrize(
    ("response", "message"),
    [([[1, 2]], "one series"), ([1, np.nan], "finite"), ([], "not all zero"), ([0, 0, 0, 1], "over the window")],
)
def test_a_bad_rank_one_response_is_named(response, message):
    with pytest.raises(ValueError, match=message):
        kernels.RankOne(response).matrix(3)
