"""Kernels as Chen and Ljung print them. Only the dense engine reads these, so it checks the chains."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, special

from ...kalman.compiled import Array
from ...kernels import SS, Kernel, RankOne, SSMi
from ...kernels.pooled import Pooled
from ...kernels.sde import SDE
from ...terms.knots import Knots


def _spline(a: Array, b: Array, order: int) -> Array:
    """(6), integrated term by term."""
    low = np.minimum(a, b)
    gap = np.abs(a - b)
    terms = (math.comb(order - 1, k) * gap ** (order - 1 - k) * low ** (order + k) / (order + k) for k in range(order))
    return np.asarray(sum(terms)) / math.factorial(order - 1) ** 2


def _driven(t: Array, s: Array, pole: float, fade: float) -> Array:
    """The integral of exp(-pole (t + s - 2 d) - 2 fade d) over d from 0 to min(t, s), without overflow."""
    early = np.minimum(t, s)
    peak = np.exp(-pole * np.abs(t - s) - 2 * min(pole, fade) * early)
    return peak * early * special.exprel(-2 * abs(pole - fade) * early)


def _osc_rest(t: Array, s: Array, alpha: float, gamma: float, omega: float) -> Array:
    """(20), whose undefined θ is atan2(α - γ, β)."""
    early = np.minimum(t, s)
    theta = math.atan2(alpha - gamma, omega)
    top = np.exp(-alpha * np.abs(t - s) - 2 * gamma * early) * np.sin(2 * omega * early + theta - omega * (t + s))
    bottom = np.exp(-alpha * (t + s)) * np.sin(theta - omega * (t + s))
    steady = np.cos(omega * (t - s)) * _driven(t, s, alpha, gamma)
    return (steady - (top - bottom) / (2 * math.hypot(omega, alpha - gamma))) / (2 * omega**2)


def _tc(t: Array, s: Array, beta: float) -> Array:
    return np.exp(-beta * np.maximum(t, s))


def _dc(t: Array, s: Array, alpha: float, delta: float) -> Array:
    return np.exp(-alpha * (t + s) - delta * np.abs(t - s))


def _exp(t: Array, s: Array, beta: float) -> Array:
    return np.exp(-beta * (t + s))


def _ssmis2(t: Array, s: Array, beta: float, gamma: float = 0.0) -> Array:
    return _exp(t, s, beta) * (gamma + 1 - 1 / (np.minimum(t, s) + 1))


_FORMS: dict[str, Callable[..., Array]] = {
    "tc": _tc,
    "dc": _dc,
    "exp": _exp,
    "ssmis1": lambda t, s, beta: _tc(t, s, beta) + _exp(t, s, beta),
    "ssmis2": _ssmis2,
    "ssmis1-general": lambda t, s, alpha, beta, gamma: gamma * _exp(t, s, beta) + _driven(t, s, beta, alpha),
    "ssmis2-general": _ssmis2,
    "mode": lambda t, s, alpha, omega: np.exp(-alpha * (t + s)) * np.cos(omega * (t - s)),
    "osc": lambda t, s, alpha, delta, omega: _dc(t, s, alpha, delta) * np.cos(omega * (t - s)),
    "osc-rest": _osc_rest,
    "dc-signed": lambda t, s, alpha, rho: rho ** np.abs(t - s) * _exp(t, s, alpha),
    "di": lambda t, s, beta: _tc(t, s, beta) * (t == s),
    "hf": lambda t, s, beta: _tc(t, s, beta) * (-1) ** (t + s),
    "rw1": lambda t, s, gamma: gamma + np.minimum(t, s),
    "rw2": lambda t, s, gamma: gamma**3 / 3 + gamma * t * s + _spline(t, s, 2),
}


def _by_quadrature(sde: SDE, length: int) -> Array:
    """(10), with SciPy's matrix exponential and a fine fixed rule."""
    panels = 2 + int(np.abs(sde.A).sum() + abs(sde.fade)) // 8
    nodes, weights = special.roots_sh_legendre(32)
    nodes = ((np.arange(panels)[:, None] + nodes) / panels).ravel()
    weights = np.tile(weights, panels) / panels
    flow = linalg.expm(sde.A)
    flows = linalg.expm(sde.A * (1 - nodes)[:, None, None])
    out = np.zeros((length, length))
    cov = sde.O
    links = np.zeros((len(flow), length))
    for t in range(length):
        shocks = flows @ (sde.B(t + nodes) if callable(sde.B) else sde.B)
        fading = weights * np.exp(-2 * sde.fade * (t + nodes))
        cov = flow @ cov @ flow.T + np.einsum("k,kim,kjm->ij", fading, shocks, shocks)
        links = flow @ links
        links[:, t] = cov @ sde.C
        out[t] = sde.C @ links
    return out + np.tril(out, -1).T


def kernel_matrix(kernel: Kernel, length: int, values: dict[str, Any]) -> Array:
    """Return K(t, s) for t, s = 1 .. length."""
    if isinstance(kernel, Pooled):
        return kernel_matrix(kernel.kernel, length, {k: value for k, value in values.items() if k != "across"})
    if isinstance(kernel, SSMi):
        return _by_quadrature(kernel.sde(**values), length)
    if isinstance(kernel, RankOne):
        taps = np.pad(kernel.response, (0, length))[:length]
        return np.outer(taps, taps)
    return _closed(kernel, np.arange(1.0, length + 1), values)


def knot_matrix(kernel: Kernel, knots: Knots, values: dict[str, Any]) -> Array:
    """Return K at the knots; under a carrier, the covariance of the envelopes of its cosine and sine."""
    t = knots.lags + 1.0
    if not knots.carrier:
        return _closed(kernel, t, values)
    phases = ((values["omega"] - knots.carrier) * t[:, None] + [0, np.pi / 2]).ravel()
    return _closed(kernel, t.repeat(2), values | {"omega": 0.0}) * np.cos(phases[:, None] - phases)


def _closed(kernel: Kernel, t: Array, values: dict[str, Any]) -> Array:
    if isinstance(kernel, SS):
        warped = np.exp(-values["beta"] * t)
        return _spline(warped[:, None], warped, kernel.order)
    return _FORMS[kernel.name](t[:, None], t, **values)
