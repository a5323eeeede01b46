"""Rivals that no package offers, written with care in NumPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, optimize, signal


def dense_numpy(u, y, lags):
    """The same fit from the n by n kernel matrix: Z'Z formed once, analytic gradient, one L-BFGS-B descent."""
    phi, y = sliding_window_view(u, lags)[:, ::-1].copy(), y[lags - 1 :]
    triangle = linalg.qr(np.column_stack([phi, y]), mode="r", check_finite=False)[0][: lags + 1]
    r, z, rest = triangle[:-1, :-1].copy(), triangle[:-1, -1], triangle[-1, -1] ** 2
    t = np.arange(lags)
    later = np.maximum.outer(t, t)

    def solve(x):
        kernel = np.exp(x[0] - np.exp(x[1]) * t)[later]
        root = linalg.cholesky(np.eye(lags) + r @ kernel @ r.T, lower=True, check_finite=False)
        white = linalg.solve_triangular(root, np.column_stack([r, z]), lower=True, check_finite=False)
        return kernel, root, white[:, :-1], white[:, :-1].T @ white[:, -1], rest + white[:, -1] @ white[:, -1]

    def cost(x):
        kernel, root, white, alpha, residual = solve(x)
        slopes = (white.T @ white - len(y) / residual * np.outer(alpha, alpha)) * kernel
        value = len(y) * np.log(residual) + 2 * np.log(np.diag(root)).sum()
        return value, [slopes.sum(), -np.exp(x[1]) * (slopes * later).sum()]

    best = optimize.minimize(cost, [0.0, -2.0], jac=True, method="L-BFGS-B", bounds=[(-20, 20), (-8, 1.5)])
    kernel, _, white, alpha, residual = solve(best.x)
    variances = np.diag(kernel) - ((white @ kernel) ** 2).sum(axis=0)
    return kernel @ alpha, np.sqrt(residual / len(y) * np.maximum(variances, 0))


def tc_by_hand(u, y, lags):
    """A fit that works for TC alone, by using its Markov structure as ssmikf does. It has no scan."""
    phi, y = sliding_window_view(u, lags)[:, ::-1].copy(), y[lags - 1 :]
    # TC is U diag(d) U' for an upper triangle of ones, so cumulative sums turn it into a ridge.
    summed = np.cumsum(phi, axis=1)
    gram, cross, t = summed.T @ summed, summed.T @ y, np.arange(1, lags + 1)

    def solve(x):
        beta = np.exp(x[1])
        d = np.exp(x[0] - beta * t) * np.append(np.full(lags - 1, -np.expm1(-beta)), 1)
        root = np.sqrt(d)
        factor = linalg.cho_factor(np.eye(lags) + root[:, None] * gram * root, check_finite=False)
        inverse = linalg.cho_solve(factor, np.eye(lags), check_finite=False)
        w = inverse @ (root * cross)
        return beta, root, factor, inverse, w, y @ y - w @ (root * cross)

    def cost(x):
        beta, _, factor, inverse, w, residual = solve(x)
        slopes = 1 - np.diag(inverse) - len(y) * w**2 / residual
        moves = beta * (np.append(np.full(lags - 1, 1 / np.expm1(beta)), 0) - t)
        return len(y) * np.log(residual) + 2 * np.log(np.diag(factor[0])).sum(), [slopes.sum(), slopes @ moves]

    best = optimize.minimize(cost, [0.0, -2.0], jac=True, method="L-BFGS-B", bounds=[(-20, 20), (-8, 1.5)])
    _, root, _, inverse, w, residual = solve(best.x)
    lift = np.triu(np.ones((lags, lags))) * root
    return lift @ w, np.sqrt(residual / len(y) * ((lift @ inverse) * lift).sum(axis=1))


def least_squares(y, u, split, autoregressive):
    """Return the simulation of the ARX or FIR model with the lowest BIC. y may have gaps if it is a FIR."""
    most = min(
        split // (4 * u.shape[1]), np.isfinite(y[:split]).sum() // (2 * u.shape[1]), 40 if autoregressive else 400
    )
    u = u - u[:split].mean(axis=0)
    shifted = np.stack([np.roll(u, k, axis=0) for k in range(most + 1)], axis=1)
    past = np.stack([np.roll(y, k) for k in range(1, 13)], axis=1)
    rows, best = max(most, 12) + np.flatnonzero(np.isfinite(y[max(most, 12) : split])), (np.inf,)
    for na in range(1, 13) if autoregressive else [0]:
        for nb in np.unique(np.geomspace(1, most + 1, 25).astype(int)):
            x = np.column_stack([np.ones(len(rows)), past[rows, :na], shifted[rows, :nb].reshape(len(rows), -1)])
            coefficients = np.linalg.lstsq(x, y[rows], rcond=None)[0]
            bic = len(rows) * np.log(np.mean((y[rows] - x @ coefficients) ** 2)) + x.shape[1] * np.log(len(rows))
            best = min(best, (bic, na, nb, coefficients), key=lambda option: option[0])
    _, na, nb, coefficients = best
    driven = coefficients[0] + shifted[split:, :nb].reshape(len(y) - split, -1) @ coefficients[1 + na :]
    if not na:
        return driven
    polynomial = np.append(1, -coefficients[1 : 1 + na])
    return signal.lfilter([1], polynomial, driven, zi=signal.lfiltic([1], polynomial, y[split - 1 :: -1][:na]))[0]
