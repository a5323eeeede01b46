import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, signal

from ssmikf.kalman import covariance
from ssmikf.kalman.chain import RESTART, Chain, add, thin
from ssmikf.kalman.factor import Factor
from ssmikf.kalman.filter import reduce, whiten
from ssmikf.problem.convolution import convolve, correlate


def random_chain(seed, states, rank, steps=12, length=12):
    rng = np.random.default_rng(seed)
    roots = rng.standard_normal((steps + 1, states, rank))
    covariances = roots @ roots.transpose(0, 2, 1)
    transition = rng.standard_normal((steps, states, states)) / (1 + states)
    return Chain(transition, covariances[1:], covariances[0], rng.standard_normal((steps, states)), length)


def written_out(chain):
    """Solve the state equations as one linear system."""
    n, p = chain.length, chain.states
    transition, noise, output = ([part[min(t, len(part) - 1)] for t in range(n)] for part in chain[:2] + chain[3:4])
    system = np.eye(n * p)
    system[p:, :-p] -= linalg.block_diag(*transition[:-1])
    loading = linalg.block_diag(*output) @ np.linalg.inv(system)
    return loading @ linalg.block_diag(chain.initial, *noise[:-1]) @ loading.T


chains = st.builds(random_chain, st.integers(0, 999), st.integers(1, 4), st.integers(1, 4), st.sampled_from([1, 12]))


@given(chains)
def test_recursions_agree_with_the_written_out_covariance(chain):
    kernel, rng = written_out(chain), np.random.default_rng(0)
    assert_allclose(covariance.matrix(chain), kernel, atol=1e-10)
    assert_allclose(covariance.variances(chain), kernel.diagonal(), atol=1e-10)
    root, back = Factor.of(chain).color(np.eye(12)), np.eye(12)
    Factor.of(chain).pull_back(back)
    assert_allclose(root @ root.T, kernel, atol=1e-10)
    assert_allclose(back, root.T, atol=1e-10)
    gram, other = np.cov(rng.standard_normal((14, 30))), rng.standard_normal((14, 5))
    trace, _ = covariance.contract(chain, gram, other, np.ones(14), 2)
    assert trace == pytest.approx(np.trace(kernel @ (gram - other @ other.T)[2:, 2:]))


@given(chains, chains)
def test_sums_add_covariances(one, other):
    assert_allclose(covariance.matrix(add([one, other])), written_out(one) + written_out(other), atol=1e-9)


@given(chains)
def test_whitening_inverts_the_cholesky_factor(chain):
    root = np.linalg.cholesky(written_out(chain))
    white, logs = whiten(chain, root)
    assert_allclose(white, np.eye(12), atol=1e-5)
    assert_allclose(logs, 2 * np.log(root.diagonal()), atol=1e-5)


def test_thinning_picks_positions_and_restarts():
    chain = random_chain(0, 3, 2, steps=1, length=30)
    first, second, kernel = [0, 1, 6, 29], [0, 2], written_out(chain)
    expected = linalg.block_diag(kernel[np.ix_(first, first)], kernel[np.ix_(second, second)])
    assert_allclose(
        covariance.matrix(thin(chain, np.array([1, 5, 23, RESTART, 2]), chain.initial)), expected, atol=1e-12
    )


@pytest.mark.parametrize(("rows", "count", "width"), [(50, 7, 1), (900, 60, 3), (30_000, 300, 1), (9000, 4000, 2)])
def test_every_method_of_convolution(rows, count, width):
    rng = np.random.default_rng(0)
    series, taps = rng.standard_normal(rows), rng.standard_normal((count, width))
    assert_allclose(convolve(series, taps), signal.fftconvolve(series[:, None], taps, "valid"), atol=1e-9)
    short = rng.standard_normal(rows - count + 1)
    assert_allclose(correlate(series, short), np.correlate(series, short), atol=1e-9)


def test_a_huge_first_row_does_not_round_the_others_away():
    data = np.full((100_000, 1), 0.1)
    data[0] = 2e7
    nothing = Chain(np.zeros((1, 1, 1)), np.zeros((1, 1, 1)), np.zeros((1, 1)), np.ones((1, 1)), len(data))
    assert reduce(nothing, np.ones(1), data)[0].item() - 4e14 == pytest.approx(1000, abs=2)
