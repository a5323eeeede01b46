"""The Kalman filter and smoother for y[t] = g[t] + N(0, variance[t]), on many columns of data at once.

`data` is real and finite, of shape (length, k). `variance` repeats its last entry, as a chain's arrays do,
and is infinite where nothing was observed.

The usual updates subtract nearly equal numbers where a row is far more precise than its prediction, as after
a long gap. With `careful`, for a real chain, such rows are updated in Joseph's form.
"""

from typing import NamedTuple

import numpy as np

from .chain import Chain
from .compiled import Array, compiled, scratch, unrolled

_STEEP = 1e4  # the prediction's variance over the row's


class Filtered(NamedTuple):
    """What a pass forwards gives. What was not asked for is empty.

    Attributes
    ----------
    predicted, spread : ndarray, shapes (length, k) and (length,)
        One-step predictions of g, and their error variances.
    states, covs : ndarray, shapes (length, p, k) and (length, p, p)
        The same for the state.
    gram : ndarray, shape (k, k)
        data' Σ⁻¹ data, for the covariance Σ of what was observed.
    logdet : ndarray, shape (1,)
        log|Σ|.
    """

    predicted: Array
    spread: Array
    states: Array
    covs: Array
    gram: Array
    logdet: Array


class Smoothed(NamedTuple):
    """What a pass backwards gives.

    Attributes
    ----------
    solved : ndarray, shape (length, k)
        Σ⁻¹ data, zero where unobserved.
    states, covs : ndarray, shapes (length, p, k) and (length, p, p)
        The state's means and covariances given all the data.
    shocks : ndarray, shape (length, k + 1)
        For each step, the squared length of its smoothed shock in prior standard deviations; and in
        the last column, how many of its dimensions the data determine. Empty unless asked for.
    """

    solved: Array
    states: Array
    covs: Array
    shocks: Array


def _run(
    chain: Chain, variance: Array, data: Array, outputs: bool, states: bool, gram: bool, careful: bool
) -> Filtered:
    n = chain.length
    p = chain.states
    k = data.shape[1]
    dtype = chain.initial.dtype
    shapes = (n * outputs, k), (n * outputs,), (n * states, p, k), (n * states, p, p)
    out = Filtered(*(np.empty(shape, dtype) for shape in shapes), np.zeros((k * gram,) * 2, dtype), np.zeros(1, dtype))  # type: ignore[call-arg]
    _filter(unrolled(p, n), unrolled(k, n), *chain, variance, np.ascontiguousarray(data), *out, _room(p, careful))
    return out


def _room(states: int, careful: bool) -> Array | None:
    """Return work space for Joseph's form. Given None, numba leaves that code out."""
    return np.empty((4, states, states)) if careful else None


def predict(chain: Chain, variance: Array, data: Array, careful: bool = False) -> tuple[Array, Array]:
    """Return the one-step predictions of g and their error variances."""
    return _run(chain, variance, data, True, False, False, careful)[:2]


def predict_ahead(chain: Chain, variance: Array, data: Array, steps: int) -> tuple[Array, Array]:
    """Return the same from the rows at least `steps` earlier. The chain's last step stands for every step ahead."""
    lead = min(steps - 1, chain.length)
    predicted, spread = predict(chain, np.full(1, np.inf), data)
    filtered = _run(chain.head(chain.length - lead), variance, data[: chain.length - lead], True, True, False, False)
    loading = chain.output[-1]
    shocks = 0.0
    for _ in range(lead):
        shocks += loading @ chain.noise[-1] @ loading
        loading = loading @ chain.transition[-1]
    predicted[lead:] = loading @ filtered.states
    spread[lead:] = filtered.covs @ loading @ loading + shocks
    return predicted, spread


def whiten(chain: Chain, data: Array) -> tuple[Array, Array]:
    """Return standardized innovations of data that follow `chain`, and their log variances."""
    predicted, variance = predict(chain, np.zeros(1), data)
    if not variance.real.min() > 0:
        raise np.linalg.LinAlgError("the noise is too close to a deterministic process")
    np.subtract(data, predicted, out=predicted)
    predicted *= (variance**-0.5)[:, None]
    return predicted, np.log(variance)


def reduce(chain: Chain, variance: Array, data: Array, careful: bool = False) -> tuple[Array, float]:
    """Return data' Σ⁻¹ data and log|Σ|, storing nothing on the way."""
    filtered = _run(chain, variance, data, False, False, True, careful)
    return filtered.gram, filtered.logdet[0]


def smooth(
    chain: Chain, variance: Array, data: Array, covariances: bool = False, shocks: bool = False, careful: bool = False
) -> Smoothed:
    """Smooth a real chain. The covariances are the smoothed ones only if they are asked for."""
    predicted, spread, states, covs, *_ = _run(chain, variance, data, True, True, False, careful)
    errors = np.subtract(data, predicted, out=predicted)
    sizes = unrolled(chain.states, chain.length), unrolled(data.shape[1], chain.length)
    out = Smoothed(errors, states, covs, np.zeros((chain.length * shocks, data.shape[1] + 1)))
    _smooth(
        *sizes,
        chain.transition,
        chain.noise,
        chain.output,
        variance,
        spread,
        *out,
        covariances or shocks,
        _room(chain.states, careful),
    )
    return out


@compiled
def _filter(
    fixed_p: tuple,
    fixed_width: tuple,
    transition: Array,
    noise: Array,
    initial: Array,
    output: Array,
    n: int,
    variance: Array,
    data: Array,
    predicted: Array,
    spread: Array,
    states: Array,
    covs: Array,
    gram: Array,
    logdet: Array,
    room: Array | None,
) -> None:
    p = len(fixed_p) or len(initial)
    width = len(fixed_width) or data.shape[1]
    state = scratch(fixed_p, fixed_width, p, width, initial)
    moved = scratch(fixed_p, fixed_width, p, width, initial)
    cov = scratch(fixed_p, fixed_p, p, p, initial)
    work = scratch(fixed_p, fixed_p, p, p, initial)
    link = scratch((0,), fixed_p, 1, p, initial)[0]
    pushed = scratch((0,), fixed_p, 1, p, initial)[0]
    error = scratch((0,), fixed_width, 1, width, initial)[0]
    sums = scratch(fixed_width, fixed_width, width if len(fixed_width) else len(gram), width, initial)
    zero = initial[0, 0] * 0
    product = zero + 1
    for i in range(p):
        for j in range(p):
            cov[i, j] = initial[i, j]
        for k in range(width):
            state[i, k] = zero
    for i in range(width if len(gram) else 0):
        for k in range(width):
            sums[i, k] = zero
    first = np.empty(p, np.int64)
    last = np.empty(p, np.int64)  # where each row of the transition is not zero
    varying = max(len(transition), len(noise), len(output), len(variance)) - 1
    total = precision = logged = zero
    settled = False
    extra = 0.0
    a = 0
    c = 0
    for t in range(n):
        if len(covs):
            for i in range(p):
                for j in range(p):
                    covs[t, i, j] = cov[i, j]
                for k in range(width):
                    states[t, i, k] = state[i, k]
        if not settled:
            a = min(t, len(transition) - 1)
            q = min(t, len(noise) - 1)
            c = min(t, len(output) - 1)
            total = zero
            extra = variance[min(t, len(variance) - 1)]
            for i in range(p):
                entry = zero
                for j in range(p):
                    entry += cov[i, j] * output[c, j]
                link[i] = entry
                total += entry * output[c, i]
            # The step forwards does not wait for the division, which is the slowest link in the chain.
            precision = 1 / (total + extra) if extra < np.inf else zero
            downdate = precision
            if room is not None and total > _STEEP * extra:
                for i in range(p):
                    for j in range(p):
                        room[0, i, j] = cov[i, j]
                _joseph(output[c], extra, room)
                downdate = zero
                for i in range(p):
                    for j in range(p):
                        cov[i, j] = room[2, i, j]
            for i in range(p):
                pushed[i] = zero
                for j in range(p):
                    work[i, j] = zero
                first[i] = p
                last[i] = 0
                for j in range(p):
                    move = transition[a, i, j]
                    if len(fixed_p) or move != 0:
                        first[i] = min(first[i], j)
                        last[i] = j + 1
                        pushed[i] += move * link[j]
                        for k in range(p):
                            work[i, k] += move * cov[j, k]
            # Once the covariance stands still, so does the gain.
            settled = t >= varying and t % 16 == 0 and downdate == precision
            for i in range(p):
                for j in range(i + 1):
                    entry = zero
                    for k in range(0 if len(fixed_p) else first[j], len(fixed_p) or last[j]):
                        entry += work[i, k] * transition[a, j, k]
                    entry += noise[q, i, j] - pushed[i] * pushed[j] * downdate
                    if settled:
                        change = entry - cov[i, j]
                        settled = abs(change.real) <= 1e-15 * abs(entry.real) and abs(change.imag) <= 1e-15 * abs(
                            entry.imag
                        )
                    cov[i, j] = cov[j, i] = entry
            for i in range(p):
                pushed[i] *= precision
            if len(gram) and extra < np.inf:
                product *= total + extra  # one logarithm serves many steps
                if settled or not 1e-100 < product.real < 1e100:
                    logged += np.log(product) + settled * (n - 1 - t) * np.log(total + extra)
                    product = zero + 1
        # Columns are the inner loop throughout, so that it vectorizes.
        for k in range(width):
            error[k] = zero
        for i in range(p):
            weight = output[c, i]
            if len(fixed_p) or weight != 0:
                for k in range(width):
                    error[k] += weight * state[i, k]
        if len(spread):
            spread[t] = total
            for k in range(width):
                predicted[t, k] = error[k]
        for k in range(width):
            error[k] = data[t, k] - error[k]
        for i in range(p):
            for k in range(width):
                moved[i, k] = zero
            for j in range(0 if len(fixed_p) else first[i], len(fixed_p) or last[i]):
                move = transition[a, i, j]
                if len(fixed_p) or move != 0:
                    for k in range(width):
                        moved[i, k] += move * state[j, k]
        for i in range(p):
            weight = pushed[i]
            for k in range(width):
                state[i, k] = moved[i, k] + weight * error[k]
        if t % 64 == 63:  # a column that has ended leaves a state that decays into slow subnormal numbers
            for i in range(p):
                for k in range(width):
                    if abs(state[i, k].real) + abs(state[i, k].imag) < 1e-100:
                        state[i, k] = zero
            # The first rows can be so large that later ones, added singly, would be rounded away.
            for i in range(width if len(gram) and t & (t + 1) == 0 else 0):
                for k in range(i + 1):
                    gram[i, k] = gram[i, k] + sums[i, k]
                    sums[i, k] = zero
        if len(gram):
            for i in range(width):
                for k in range(i + 1):
                    sums[i, k] += error[i] * precision * error[k]
    logdet[0] = logged + np.log(product)
    for i in range(width if len(gram) else 0):
        for k in range(i + 1):
            gram[i, k] = gram[k, i] = gram[i, k] + sums[i, k]


@compiled
def _smooth(
    fixed_p: tuple,
    fixed_width: tuple,
    transition: Array,
    noise: Array,
    output: Array,
    variance: Array,
    spread: Array,
    errors: Array,
    states: Array,
    covs: Array,
    shocks: Array,
    covariances: bool,
    room: Array | None,
) -> None:
    """Durbin and Koopman's r and N, backwards. It overwrites `errors`, `states` and `covs`."""
    p = len(fixed_p) or covs.shape[1]
    width = len(fixed_width) or errors.shape[1]
    r = scratch(fixed_p, fixed_width, p, width, covs)
    back = scratch(fixed_p, fixed_width, p, width, covs)
    weight = scratch(fixed_p, fixed_p, p, p, covs)
    work = scratch(fixed_p, fixed_p, p, p, covs)
    cov = scratch(fixed_p, fixed_p, p, p, covs)
    gain = scratch((0,), fixed_p, 1, p, covs)[0]
    pushed = scratch((0,), fixed_p, 1, p, covs)[0]
    solved = scratch((0,), fixed_width, 1, width, covs)[0]
    for i in range(p):
        for j in range(p):
            weight[i, j] = 0.0
        for k in range(width):
            r[i, k] = 0.0
    for t in range(len(errors) - 1, -1, -1):
        a = min(t, len(transition) - 1)
        c = min(t, len(output) - 1)
        precision = 1 / (spread[t] + variance[min(t, len(variance) - 1)])
        if len(shocks):
            for i in range(p):
                for j in range(p):
                    size = noise[min(t, len(noise) - 1), i, j]
                    shocks[t, width] += size * weight[i, j]
                    for k in range(width):
                        shocks[t, k] += r[i, k] * size * r[j, k]
        for i in range(p):
            gain[i] = 0.0
            for k in range(width):
                back[i, k] = 0.0
            for j in range(p):
                cov[i, j] = covs[t, i, j]
                gain[i] += cov[i, j] * output[c, j] * precision
                if len(fixed_p) or transition[a, j, i] != 0:
                    for k in range(width):
                        back[i, k] += transition[a, j, i] * r[j, k]
        if room is not None and spread[t] > _STEEP * variance[min(t, len(variance) - 1)]:
            for i in range(p):
                for j in range(p):
                    room[0, i, j] = cov[i, j]
            _joseph(output[c], variance[min(t, len(variance) - 1)], room)
            for k in range(width):
                error = errors[t, k]
                errors[t, k] *= precision
                for i in range(p):
                    errors[t, k] -= gain[i] * back[i, k]
                    r[i, k] = output[c, i] * precision * error
                    states[t, i, k] += gain[i] * error
                    for j in range(p):
                        r[i, k] += room[1, i, j] * back[j, k]
                        states[t, i, k] += room[2, i, j] * back[j, k]
            for i in range(p):
                for j in range(p):
                    room[0, i, j] = weight[i, j]
                for j in range(i):
                    room[1, i, j], room[1, j, i] = room[1, j, i], room[1, i, j]
            _sandwich((), transition[a], room[0], room[3], room[0])
            _sandwich((), room[2], room[0], room[3], covs[t])
            _sandwich((), room[1], room[0], room[3], room[0])
            for i in range(p):
                for j in range(p):
                    covs[t, i, j] = room[2, i, j] - covs[t, i, j]
                    weight[i, j] = room[0, i, j] + output[c, i] * precision * output[c, j]
            continue
        for k in range(width):
            solved[k] = errors[t, k] * precision
        for i in range(p):
            for k in range(width):
                solved[k] -= gain[i] * back[i, k]
        for k in range(width):
            errors[t, k] = solved[k]
        for i in range(p):
            for k in range(width):
                r[i, k] = back[i, k] + output[c, i] * solved[k]
        for i in range(p):
            for j in range(p):
                for k in range(width):
                    states[t, i, k] += cov[i, j] * r[j, k]
        if covariances:
            _sandwich(fixed_p, transition[a], weight, work, weight)
            total = precision
            for i in range(p):
                pushed[i] = 0.0
                for j in range(p):
                    pushed[i] += weight[i, j] * gain[j]
                total += pushed[i] * gain[i]
            for i in range(p):
                for j in range(p):
                    weight[i, j] += output[c, i] * (total * output[c, j] - pushed[j]) - pushed[i] * output[c, j]
            _sandwich(fixed_p, cov, weight, work, covs[t])
            for i in range(p):
                for j in range(p):
                    covs[t, i, j] = cov[i, j] - covs[t, i, j]


@compiled
def _sandwich(fixed_p: tuple, outer: Array, inner: Array, work: Array, out: Array) -> None:
    """Set `out`, which may be `inner`, to outer' inner outer."""
    p = len(fixed_p) or len(outer)
    for i in range(p):
        for j in range(p):
            entry = 0.0
            for k in range(p):
                entry += inner[i, k] * outer[k, j]
            work[i, j] = entry
    for i in range(p):
        for j in range(i + 1):
            entry = 0.0
            for k in range(p):
                entry += outer[k, i] * work[k, j]
            out[i, j] = out[j, i] = entry


@compiled
def _joseph(output: Array, variance: float, room: Array) -> None:
    """Given a covariance in room[0], put (I - gain output')' in room[1] and the updated covariance in room[2]."""
    p = len(output)
    link = np.zeros(p)
    total = variance
    for i in range(p):
        for j in range(p):
            link[i] += room[0, i, j] * output[j]
        total += link[i] * output[i]
    for i in range(p):
        rest = variance  # the diagonal is summed afresh, since taking it from 1 would lose it
        for j in range(p):
            room[1, j, i] = -link[i] * output[j] / total
            rest += link[j] * output[j] if j != i else 0.0
        room[1, i, i] = rest / total
    _sandwich((), room[1], room[0], room[3], room[2])
    for i in range(p):
        for j in range(p):
            room[2, i, j] += variance * link[i] / total * link[j] / total
