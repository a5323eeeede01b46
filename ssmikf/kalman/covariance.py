"""Products with a chain's covariance matrix, which is never formed.

    K[t, s] = output[t] . transition[t-1] ... transition[s] link[s],     t >= s
    link[s] = cov(x[s], g[s])

Everything here also takes a chain that carries a complex step.
"""

import numpy as np

from .chain import Chain
from .compiled import Array, compiled, unrolled


def variances(chain: Chain) -> Array:
    """Return the diagonal of K."""
    return _linked(chain)[1]


def totals(chain: Chain) -> tuple[complex, complex]:
    """Return the sums of K[t, t] and of (t + 1) K[t, t]."""
    return _linked(chain, keep=False)[2:]


def multiply(chain: Chain, columns: Array) -> Array:
    """Return K times a real array of shape (length, k)."""
    return _multiply(chain.transition, chain.output, _linked(chain)[0], np.ascontiguousarray(columns))


def matrix(chain: Chain) -> Array:
    """Return K itself."""
    return multiply(chain, np.eye(chain.length))


def autocovariances(chain: Chain) -> Array:
    """Return the first column of K."""
    links = np.zeros((chain.length, chain.states), chain.initial.dtype)
    links[0] = chain.initial @ chain.output[0]
    return _multiply(chain.transition, chain.output, links, np.eye(chain.length, 1))[:, 0]


def contract(chain: Chain, gram: Array, root: Array, vector: Array, start: int) -> tuple[complex, Array]:
    """Return trace(K (gram - root root')) and K vector, for the rows and columns from `start` on.

    An empty `gram` is zero.
    """
    links = _linked(chain)[0]
    product = _multiply(chain.transition, chain.output, links, vector[start : start + chain.length, None])
    return _trace(chain.transition, chain.output, links, gram, root, start), product[:, 0]


def _linked(chain: Chain, keep: bool = True) -> tuple[Array, Array, complex, complex]:
    return _links(unrolled(chain.states, chain.length), *chain, keep)


@compiled
def _links(
    fixed_p: tuple, transition: Array, noise: Array, initial: Array, output: Array, n: int, keep: bool
) -> tuple[Array, Array, complex, complex]:
    p = len(fixed_p) or len(initial)
    links = np.empty((n * keep, p), initial.dtype)
    diagonal = np.empty(n * keep, initial.dtype)
    cov = initial.copy()
    work = initial.copy()
    zero = trace = moment = initial[0, 0] * 0
    settled = False
    for t in range(n):
        a = min(t, len(transition) - 1)
        q = min(t, len(noise) - 1)
        c = min(t, len(output) - 1)
        if settled and not keep and n <= len(output):  # the rest is a plain sum, which vectorizes
            for i in range(p):
                for j in range(p):
                    for s in range(np.uint64(t), np.uint64(n)):
                        total = output[s, i] * cov[i, j] * output[s, j]
                        trace = trace + total
                        moment = moment + total * (s + 1.0)
            break
        total = zero
        for i in range(p):
            link = zero
            for j in range(p):
                link += cov[i, j] * output[c, j]
            total += link * output[c, i]
            if keep:
                links[t, i] = link
                diagonal[t] = total
        trace = trace + total
        moment = moment + total * (t + 1)
        if settled:
            continue
        settled = t >= max(len(transition), len(noise))
        for i in range(p):
            for j in range(p):
                entry = zero
                for k in range(p):
                    entry += transition[a, i, k] * cov[k, j]
                work[i, j] = entry
        for i in range(p):
            for j in range(p):
                entry = noise[q, i, j]
                for k in range(p):
                    entry += work[i, k] * transition[a, j, k]
                settled = (
                    settled
                    and abs((entry - cov[i, j]).real) <= 4e-16 * abs(entry.real)
                    and (entry - cov[i, j]).imag == 0
                )
                cov[i, j] = entry
    return links, diagonal, trace, moment


@compiled
def _multiply(transition: Array, output: Array, links: Array, columns: Array) -> Array:
    n, p = links.shape
    width = columns.shape[1]
    out = np.zeros((n, width), links.dtype)
    state = np.zeros((2, p, width), links.dtype)
    for t in range(n):  # the lower triangle, with the diagonal
        a = min(max(t - 1, 0), len(transition) - 1)
        c = min(t, len(output) - 1)
        new = t & 1
        for i in range(p):
            for k in range(width):
                entry = links[t, i] * columns[t, k]
                for j in range(p):
                    entry += transition[a, i, j] * state[1 - new, j, k]
                state[new, i, k] = entry
                out[t, k] += output[c, i] * entry
    state = np.zeros((2, p, width), links.dtype)
    for t in range(n - 2, -1, -1):
        a = min(t, len(transition) - 1)
        c = min(t + 1, len(output) - 1)
        new = t & 1
        for i in range(p):
            for k in range(width):
                entry = links[0, 0] * 0
                for j in range(p):
                    entry += transition[a, j, i] * (state[1 - new, j, k] + output[c, j] * columns[t + 1, k])
                state[new, i, k] = entry
                out[t, k] += links[t, i] * entry
    return out


@compiled
def _trace(transition: Array, output: Array, links: Array, gram: Array, root: Array, start: int) -> complex:
    n, p = links.shape
    width = root.shape[1]
    # The first `width` columns of the state sum link[s] root[s], carried to t; column width + s is
    # link[s] alone. Real and imaginary parts are kept apart so that the loops vectorize.
    real = np.zeros((2, p, width + n))
    imag = np.zeros((2, p, width + n))
    total = 0j
    nothing = np.zeros(n)
    for t in range(n):
        a = min(t, len(transition) - 1)
        c = min(t, len(output) - 1)
        new = t & 1
        plus = gram[start + t, start:] if len(gram) else nothing
        minus = root[start + t]
        diagonal = plus[t]
        past = t if len(gram) else 0
        for k in range(width):
            diagonal -= minus[k] * minus[k]
        for i in range(p):
            x = real[new, i]
            dx = imag[new, i]
            link = links[t, i]
            late = x[width:]
            dlate = dx[width:]
            value = slope = 0.0
            for k in range(width):
                value -= minus[k] * x[k]
                slope -= minus[k] * dx[k]
                x[k] += link.real * minus[k]
                dx[k] += link.imag * minus[k]
            for s in range(past):
                value += plus[s] * late[s]
                slope += plus[s] * dlate[s]
            late[t] = link.real
            dlate[t] = link.imag
            total += output[c, i] * (2 * complex(value, slope) + diagonal * link)
        for i in range(p):
            x = real[1 - new, i]
            dx = imag[1 - new, i]
            fresh = True
            for j in range(p):
                move = transition[a, i, j].real
                dmove = transition[a, i, j].imag
                old = real[new, j]
                dold = imag[new, j]
                if fresh:
                    for k in range(width + past + 1):
                        x[k] = move * old[k]
                        dx[k] = move * dold[k] + dmove * old[k]
                elif move != 0 or dmove != 0:
                    for k in range(width + past + 1):
                        x[k] += move * old[k]
                        dx[k] += move * dold[k] + dmove * old[k]
                fresh = False
    return total
