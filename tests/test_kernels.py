import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ssmikf import kernels
from ssmikf.engines.closed_forms import kernel_matrix


@pytest.mark.parametrize("name", kernels.CATALOGUE)
@given(st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_chains_reproduce_the_closed_forms(name, places):
    kernel = kernels.get(name)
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
