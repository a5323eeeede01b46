"""Linear functions of one input's response, with their distributions, in the user's units."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, special
from scipy.linalg import lapack

from ..data.record import Track
from ..engines.base import Linear, Posterior, RootPosterior, summed_squares
from ..engines.information.moments import square
from ..kalman.compiled import Array
from ..problem.aggregation import EXTRA_STEPS, level_gain
from ..problem.convolutional import Problem
from ..problem.filtering import once_an_input
from ..problem.taps import Taps
from .marginal import Marginal, Normal
from .mixture import Mixture

_FEW = 16  # frequencies

Pair = tuple[Array, Array]  # an estimate and its sd


class Term(NamedTuple):
    """One fit's response to an input: what reads its taps from θ, and what takes them to the user's units."""

    mixture: Mixture
    taps: Taps
    unit: float


class Response:
    """The response to one input, as a sum of independent terms. If it `integrates`, the taps are its increments.

    Attributes
    ----------
    alternatives : list of (Response, float)
        The same response under other models, with their odds beside this one.
    reverberates : bool
        Whether the bands of the taps allow for a tail that outlasts the prior.
    seen : int
        How many lags the record reaches.
    unbounded : str
        What the data set no limit on: "gain" for its size, "sign" for the gain either way, "taps" for each
        tap too, and "all" for the frequency response as well.
    """

    def __init__(self, terms: list[Term], lags: range, integrates: bool) -> None:
        self.terms = terms
        self.lags = lags
        self.integrates = integrates
        self.alternatives: Sequence[tuple[Response, float]] = ()
        self.reverberates = False
        self.seen = len(lags)
        self.unbounded = ""

    @classmethod
    def of(cls, problem: Problem, mixture: Mixture, name: str) -> "Response":
        """Return the response that a mixture of posteriors gives."""
        term = Term(mixture, problem.taps(name), problem.scaling.output / problem.scaling.inputs[name].scale)
        response = cls([term], problem.spec.lags[name], name in problem.spec.integrated)
        response.seen = lags_seen(problem, name)
        return response

    def over(self, lags: range) -> "Response":
        """Return this model's response on another axis with the same start."""
        response = Response([term._replace(taps=term.taps.over(lags)) for term in self.terms], lags, self.integrates)
        response.seen = self.seen
        return response

    @property
    def _whole(self) -> "Response":
        return self.over(range(self.lags.start, self.support))

    def _taps(self) -> Array:
        return np.asarray(sum(term.unit * term.taps(term.mixture.members[0].mean) for term in self.terms))

    def estimate(self, count: int) -> Array:
        """Return the response at lags 0 to `count` - 1."""
        taps = Track(
            self.over(range(self.lags.start, max(min(count, self.support), self.lags.start + 1)))._taps(),
            self.lags.start,
        ).window(0, count)
        return taps.cumsum() if self.integrates else taps

    def at(self, theta: Array) -> Array:
        """Return the response of one fit for a column θ."""
        taps = self.terms[0].unit * self.terms[0].taps(theta[:, 0])
        return taps.cumsum() if self.integrates else taps

    def extent(self, share: float) -> int:
        """Return how many lags from zero hold a share of the sum of the taps' sizes; an integrator's as increments."""
        sums = np.abs(Track(self._whole._taps(), self.lags.start).window(0, max(self.support, 1))).cumsum()
        return int(sums.searchsorted(share * sums[-1])) + 1

    def dead_time(self) -> int:
        """Return the last lag before this model's response sets in."""
        if self.lags.stop < 2:
            return 0
        taps, sd = (Track(each, self.lags.start).window(0, self.lags.stop) for each in self._fixed.increments())
        return dead_time(taps, sd)

    @property
    def _fixed(self) -> "Response":
        """This model's response at its estimated hyperparameters."""
        fixed = self.over(self.lags)
        fixed.terms = [term._replace(mixture=Mixture.single(term.mixture.members[0])) for term in self.terms]
        return fixed

    def impulse(self) -> Marginal:
        """Return the response."""

        def answer(each: Response) -> Pair:
            taps, sd = each.over(self.lags)._summed(each.integrates)
            return taps, np.maximum(sd, _faint_tail(sd)) if self.reverberates else sd

        return self._averaged(answer)

    def increments(self) -> Pair:
        """Return this model's taps as they were fitted, and their sd."""
        return self._summed(0)

    def step(self) -> Marginal:
        """Return the running sum of the response."""
        return self._averaged(lambda each: each.over(self.lags)._summed(each.integrates + 1))

    def gain(self) -> Marginal:
        """Return the sum of the response, shape (1,). An integrator's is anything beyond its sum so far."""
        members = []
        for response, member in zip(self._models, self._answers(Response._sum_so_far)):
            rising = float(member.mean.item() >= 0)
            if response.integrates:
                rising = special.ndtr(np.divide(*response.total()).item())
            if response.integrates or (response is self and self.unbounded == "gain"):
                sides = ((1.0, rising), (-1.0, 1 - rising))
                members += [member._replace(odds=member.odds * chance, beyond=side) for side, chance in sides]
            else:
                members.append(member)
        out = Marginal.of(members)
        if self.unbounded in ("sign", "taps", "all"):
            out = Marginal(out.estimate, np.full(1, np.inf))
        if self.integrates:
            return out._replace(
                estimate=np.copysign(np.inf, self.total()[0]), sd=out.sd if not out.members else np.full(1, np.nan)
            )
        return out

    def frequency(self, grid: Array) -> tuple[Array, Marginal, Marginal]:
        """Return the complex response, and its parts along and across the estimate's own direction.

        The frequencies are in cycles per step.
        """
        difference = 1 - np.exp(-2j * np.pi * grid)
        summing = np.divide(1, difference, out=np.full(len(grid), np.nan + 0j), where=difference != 0)
        whole = self._whole
        estimate = whole._transform(grid)(whole._taps()[:, None])[:, 0] * (summing if self.integrates else 1)

        def parts(response: Response) -> Pair:
            response = response._whole
            transform = response._transform(grid)
            turn = np.exp(-1j * np.angle(estimate)) * (summing if response.integrates else 1)
            turn = turn if self.integrates else np.nan_to_num(turn)

            def turned(taps: Array) -> Array:
                values = turn[:, None] * transform(taps)
                return np.vstack([values.real, values.imag])

            return response.linear(turned)

        both = self._averaged(parts, ("all",))
        halves = (slice(len(grid)), slice(len(grid), None))
        along, across = (
            Marginal(both.estimate[k], both.sd[k], [m._replace(mean=m.mean[k], sd=m.sd[k]) for m in both.members])
            for k in halves
        )
        return estimate, along, across

    @property
    def _models(self) -> list["Response"]:
        return [self, *(response for response, _ in self.alternatives)]

    def _answers(self, answer: Callable[["Response"], Pair]) -> list[Normal]:
        """Return each model's answer. All get the variance that the chosen one's hyperparameters add to its own."""
        members = [Normal(*answer(self))]
        if self.alternatives:
            added = np.maximum(members[0].sd ** 2 - answer(self._fixed)[1] ** 2, 0)
            for response, odds in self.alternatives:
                mean, sd = answer(response)
                members.append(Normal(mean, np.sqrt(sd**2 + added), odds))
        return members

    def _averaged(self, answer: Callable[["Response"], Pair], unbounded: tuple = ("taps", "all")) -> Marginal:
        out = Marginal.of(self._answers(answer))
        return Marginal(out.estimate, out.sd + np.inf) if self.unbounded in unbounded else out

    def _transform(self, frequencies: Any) -> Linear:
        return _fourier(self.lags, frequencies)

    def _sum_so_far(self) -> Pair:
        if not self.integrates:
            return self.total()
        count = min(self.seen, self.support)
        ramp = self.seen - np.arange(count, dtype=float)[None]
        return self.over(range(count)).linear(lambda taps: ramp @ taps)

    @property
    def support(self) -> int:
        """The lag from which every tap is zero."""
        return max(span.last for term in self.terms for span, _ in term.taps.spans) + 1

    def total(self) -> Pair:
        """Return this model's sum of the taps as they were fitted, and its sd."""

        def variance(member: Posterior, taps: Taps) -> Array:
            indices = taps.over(taps.reach).indices
            return member.variance_of(taps.total) if indices is None else member.total_variance(indices)

        return self._spread(lambda taps, theta: taps.total(theta[:, None])[:, 0], variance)

    def _summed(self, times: int) -> Pair:
        """Return the taps after so many running sums."""
        if times < 2 and self.lags.stop > self.support:
            short = self.over(range(self.lags.start, self.support))._summed(times)
            return tuple(np.pad(short, [(0, 0), (0, self.lags.stop - self.support)], "edge" if times else "constant"))

        def summed(taps: Array) -> Array:
            for _ in range(times):
                taps = taps.cumsum(axis=0)
            return taps

        def variance(member: Posterior, taps: Taps) -> Array:
            indices = taps.over(range(taps.reach.start, taps.lags.stop)).indices  # from after any delay
            if indices is None or times > 1:
                return _variance(member, taps, summed)
            variances = (member.cumulative_variance if times else member.variance)(indices)
            return np.pad(variances, (len(taps.lags) - len(indices), 0))

        return self._spread(lambda taps, theta: summed(taps(theta)), variance)

    def linear(self, function: Linear) -> Pair:
        """Return this model's estimate of a linear function of the taps, and its sd."""
        return self._spread(
            lambda taps, theta: function(taps(theta[:, None]))[:, 0],
            lambda member, taps: _variance(member, taps, function),
        )

    def weighted(self, weights: Array) -> Pair:
        """Return `linear` for one weighted sum over `lags`, which an iterative engine finds by a single solve."""

        def variance(member: Posterior, taps: Taps) -> Array:
            indices = taps.over(range(taps.reach.start, taps.lags.stop)).indices
            if indices is None:
                return _variance(member, taps, weights[None].dot)
            return member.weighted_variance(indices, weights[-len(indices) :])

        return self._spread(lambda taps, theta: weights[None] @ taps(theta), variance)

    def read(self, reader: Callable[["Response"], Callable[[Taps, Array], Array]]) -> Marginal:
        """Return a linear function of θ, which `reader` gives for each model's response."""

        def answer(response: Response) -> Pair:
            function = reader(response)
            return response._spread(
                lambda taps, theta: function(taps, theta[:, None])[:, 0],
                lambda member, taps: member.variance_of(lambda theta: function(taps, theta)),
            )

        return self._averaged(answer)

    def _spread(self, mean: Callable[[Taps, Array], Array], variance: Callable[[Posterior, Taps], Array]) -> Pair:
        def one(term: Term) -> Array:
            spread = term.mixture.spread(lambda m: mean(term.taps, m.mean), lambda m: variance(m, term.taps))
            return term.unit * np.array(spread)

        pairs = np.array([one(term) for term in self.terms])
        return pairs[:, 0].sum(axis=0), np.hypot.reduce(np.abs(pairs[:, 1]), axis=0)


def _fourier(lags: range, frequencies: Array) -> Linear:
    """Return the map from taps to their transform. Frequencies that lie on an even grid go by FFT."""
    spacing = abs(frequencies[-1] - frequencies[-2]) if len(frequencies) > _FEW else 0.0
    size = round(1 / spacing) if spacing * _FEW * len(frequencies) > 1 else 0
    bins = np.rint(frequencies * size).astype(int)
    even = (np.abs(frequencies * size - bins) < 1e-7) & (bins >= 0) & (size > 0)
    others = frequencies[~even]
    delay = np.exp(-2j * np.pi * frequencies * lags.start)[:, None] if lags.start else None
    # Lags go in equal stretches, so that one small table of phases serves them all.
    width = min(len(lags), 2**16 // max(len(others), 1) + 1)
    angles = -2 * np.pi * np.outer(others, np.arange(width))
    table = np.vstack([np.cos(angles), np.sin(angles)])

    def transform(taps: Array) -> Array:
        if np.iscomplexobj(taps):
            return transform(taps.real) + 1j * transform(taps.imag)
        out = np.zeros((len(frequencies), taps.shape[1]), complex)
        if even.any():
            folded = taps
            if len(taps) > size:
                folded = np.pad(taps, [(0, -len(taps) % size), (0, 0)]).reshape(-1, size, taps.shape[1]).sum(axis=0)
            out[even] = fft.rfft(folded, size, axis=0)[bins[even]]
        total = 0.0
        for first in range(0, len(taps) if len(others) else 0, width):
            piece = taps[first : first + width]
            real, imaginary = np.split(table[:, : len(piece)] @ piece, 2)
            total += np.exp(-2j * np.pi * others * first)[:, None] * (real + 1j * imaginary)
        out[~even] = total
        return out if delay is None else delay * out

    return transform


def _faint_tail(sd: Array) -> float:
    """Return the sd of a lasting tail that the data cannot exclude, given that of the taps.

    With a share ε of the variance and the spectrum of the early taps' errors, it costs at most n ε² / 4 in llf over
    n lags. A cost of 2 goes unnoticed.
    """
    errors = max(np.mean(part**2) for part in np.array_split(sd, 64))
    return float(errors * (8 / len(sd)) ** 0.5) ** 0.5


def dead_time(taps: Array, sd: Array) -> int:
    """Return the last lag before a response sets in, given its taps from lag zero and their sd."""
    sizes = np.abs(taps)
    peak = sizes.max()
    clear = (sizes > (1 + np.sqrt(2 * np.log(len(taps) + 1))) * sd) & (sizes > 0.02 * peak)
    first = int(clear.argmax())
    rising = (taps[:first] * taps[first] > 0) & (sizes[:first] > np.clip(2 * sd[:first], 1e-3 * peak, 0.05 * peak))
    return int(np.flatnonzero(~rising).max(initial=0))


def _variance(member: Posterior, taps: Taps, function: Linear) -> Array:
    """Return the variances of a linear function of the taps. On knots, a root of as few columns serves."""
    if not (isinstance(member, RootPosterior) and any(span.knots for span, _ in taps.spans)):
        return member.variance_of(lambda theta: function(taps(theta)))
    own = np.concatenate([np.arange(where.start, where.stop) for _, where in taps.spans])
    sizes = np.sqrt(member.variance(own)) + 1e-150
    lower, order, rank, _ = lapack.dpstrf(square((member.root[own] / sizes[:, None]).T), tol=1e-12, lower=True)
    root = np.zeros((len(member.mean), max(rank, 1)))
    root[own[order - 1]] = sizes[order - 1, None] * np.tril(lower)[:, : max(rank, 1)]
    return summed_squares(lambda k: function(taps(root[:, k.start : k.stop])), root.shape[1], len(taps.lags))


def lags_seen(problem: Problem, name: str) -> int:
    """Return how many lags of a response the records reach: the rows from an input's first move to the end."""
    reaches = []
    for record in problem.records:
        values, start = record.inputs[name]
        reaches.append(record.forgotten + len(record) - start - _first_move(values))
    return max(*reaches, 1)


@once_an_input
def _first_move(values: Array) -> int:
    return int((np.abs(values - values[0]) > 1e-6 * (np.nanmax(values) - np.nanmin(values))).argmax())


def effects_of(problem: Problem, theta: Array) -> Array:
    """Return the trend and exog coefficients in the user's units, but for their offset, for each column of θ."""
    scaling = problem.scaling
    centres, scales = np.reshape(list(scaling.effects.values()), (-1, 2)).T
    out = scaling.output * theta[problem.effects] / scales[:, None]
    if problem.spec.polynomial:  # the constant took in every centre
        out[0] -= centres @ out
        for name, unit in scaling.inputs.items():
            level = scaling.output * unit.centre / unit.scale * problem.taps(name).total(theta)[0]
            out[0] -= level_gain(problem.records[0]) * level
            out[[label == EXTRA_STEPS for label in scaling.effects]] -= level
    return out


def _variance_of_effects(posterior: Posterior) -> Array:
    """Where there is no covariance matrix, a solve for each of a few effects is cheaper than draws."""
    problem = posterior.problem
    count = len(problem.scaling.effects)
    if isinstance(posterior, RootPosterior) or problem.design.on_knots or problem.spec.listed or not 0 < count <= 4:
        return posterior.variance_of(lambda theta: effects_of(problem, theta))
    # The taps of one span all weigh alike, so its first stands for them.
    columns = problem.design.columns
    units = np.zeros((problem.design.size, len(columns)))
    units[[where.start for where in columns], range(len(columns))] = 1.0
    weights = effects_of(problem, units).repeat([where.stop - where.start for where in columns], axis=1)
    return np.concatenate([posterior.weighted_variance(np.flatnonzero(row), row[row != 0]) for row in weights])


def effects(mixture: Mixture, alternatives: Sequence[tuple[Posterior, float]]) -> Marginal:
    """Return the trend and exog coefficients. An alternative that lacks one of them takes the chosen model's."""

    def answer(mixture: Mixture) -> Array:
        problem = mixture.members[0].problem
        estimate, sd = mixture.spread(lambda m: effects_of(problem, m.mean[:, None])[:, 0], _variance_of_effects)
        return np.array([estimate + effects_of(problem, problem.offset)[:, 0], sd])

    problem = mixture.members[0].problem
    chosen = answer(mixture)
    members = [Normal(*chosen)]
    for posterior, odds in alternatives:
        if posterior.problem.spec.integrated == problem.spec.integrated and problem.scaling.effects:
            own = dict(zip(posterior.problem.scaling.effects, answer(Mixture.single(posterior)).T))
            table = [own.get(name, default) for name, default in zip(problem.scaling.effects, chosen.T)]
            members.append(Normal(*np.transpose(table))._replace(odds=odds))
    return Marginal.of(members)
