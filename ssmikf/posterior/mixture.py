"""One model's posterior, averaged over its hyperparameters.

The average is over two points on each principal axis of the likelihood. The estimate stays the optimum's, and the
spread is taken about it. `Marginal` then mixes such models.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from ..engines.base import Engine, Linear, Posterior, Shifted
from ..engines.information.engine import Information
from ..engines.woodbury import by_blocks
from ..kalman.compiled import Array
from ..progress import tick, watching

WIDEST = 1.5  # the largest posterior sd, in z, given to a direction that the data leave flat
_LARGE = 1000  # coefficients
UNSEEN = 0.5  # the weight of a size that the data cannot rule out
SHORT = 0.05  # in sd, the step that gives a tangent
NARROW = 100.0  # the curvature of a narrow peak
SURE = 5000  # past this many rows, the noise's uncertainty is left out

Weighted = Iterator[tuple[Posterior, float]]


class Mixture(NamedTuple):
    """Posteriors. The first gives the estimate, and `weights` weigh how the others differ from it."""

    members: list[Posterior]
    weights: list[float]
    inflation: float  # of every variance

    @classmethod
    def single(cls, posterior: Posterior) -> "Mixture":
        """Return the posterior at fixed hyperparameters. Weights overstate what Student's t rows tell."""
        return cls([posterior], [1.0], 1 + 2 / (posterior.problem.df + 1))

    def spread(self, mean: Callable[[Posterior], Array], variance: Callable[[Posterior], Array]) -> tuple[Array, Array]:
        """Return the estimate and sd of a quantity, given its mean and variance under each member."""
        with watching("bands"):
            estimate = mean(self.members[0])
            central = variance(self.members[0])
            within = central
            between = 0.0
            baselines = cache(variance)
            for member, weight in zip(self.members[1:], self.weights[1:]):
                tick()
                between = between + weight * (mean(member) - estimate) ** 2
                if member.own_spread:
                    within = within + weight * (
                        variance(member) - (baselines(member.baseline) if member.baseline else central)
                    )
        return estimate, np.sqrt(self.inflation * np.maximum(within, central) + between)

    def linear(self, function: Linear) -> tuple[Array, Array]:
        """Return the estimate and sd of a linear function of θ."""
        return self.spread(lambda m: function(m.mean[:, None])[:, 0], lambda m: m.variance_of(function))


def around(engine: Engine, centre: Posterior, free: Array, hessian: Callable[[], Array] | None = None) -> Mixture:
    """Average a FIR's posterior over the parameters `free`, and over σ². `hessian` gives the llf's curvature."""
    problem = engine.problem
    count = len(free)
    if problem.design.dof > SURE:
        free = free[free < problem.noise_index.start]
    if isinstance(engine, Information) and engine.linear:
        prior = free[free < problem.noise_index.start]
        others = _tangents(engine, centre, prior), _unseen(engine, centre, prior)
        return widened(engine, centre, itertools.chain(*others))
    near = by_blocks(engine, centre.z)
    # The engine's own curvature in AR noise takes the response as known, which under feedback is far too sharp.
    exact = (
        hessian() if hessian and problem.noise.order and isinstance(near, Information) and len(free) == count else None
    )

    def members() -> Weighted:
        for group in near.groups(free):
            for member, weight in nearby(near, centre, group, exact=exact):
                # Variances are dear on a large problem, so members of little weight keep only their means.
                kept = problem.design.size <= _LARGE or (weight >= UNSEEN and (engine.direct or member.baseline))
                yield member if kept else _mean_only(member, centre), weight

    return widened(engine, centre, members())


def _tangents(engine: Information, centre: Posterior, free: Array) -> Weighted:
    """Kass and Steffey's approximation: the mean moves in a straight line, by one sd along each principal axis."""
    slopes, curvature = engine.sensitivity(centre.z)
    values, vectors = np.linalg.eigh(curvature[np.ix_(free, free)])
    for move in (slopes[:, free] @ (vectors / np.sqrt(np.maximum(values, WIDEST**-2)))).T:
        yield Shifted(centre, centre.problem, centre.z, centre.evaluation, centre.mean + move), 1.0


def _mean_only(member: Posterior, centre: Posterior) -> Posterior:
    return Shifted(centre, member.problem, member.z, member.evaluation, member.mean) if member.own_spread else member


def widened(engine: Engine, centre: Posterior, others: Iterable[tuple[Posterior, float]]) -> Mixture:
    """Average over σ² and over weighted posteriors."""
    members, weights, inflation = Mixture.single(centre)
    with watching("bands"), contextlib.suppress(np.linalg.LinAlgError):  # a prior at the edge of double precision
        for member, weight in others:
            members.append(member)
            weights.append(weight)
    unsure = 1 if engine.noise_variance else 1 + 2 / max(engine.problem.design.dof - 2, 1)
    return Mixture(members, weights, inflation * unsure)


def nearby(
    engine: Engine, centre: Posterior, free: Array, sharp: float = math.inf, exact: Array | None = None
) -> Weighted:
    """Yield posteriors at other values of the parameters `free`, but along no axis of curvature above `sharp`.

    `exact` is minus the Hessian in them, for a model with AR noise.
    """
    if len(free):
        yield from _axes(engine, centre, free, sharp, exact)
        yield from _unseen(engine, centre, free)


def _axes(engine: Engine, centre: Posterior, free: Array, sharp: float, exact: Array | None) -> Weighted:
    """A three-point Gauss-Hermite rule on each axis, with its weights corrected by the true likelihood."""
    space = engine.problem.space
    top = centre.evaluation.llf
    curvature = engine.differentiate(centre.z, free).curvature[np.ix_(free, free)] if exact is None else exact
    coefficients = () if exact is None else np.arange(len(centre.z))[space.polynomials[0]]
    values, vectors = np.linalg.eigh(curvature)
    for value, vector in zip(values, vectors.T):
        if value > sharp:
            continue
        reach = np.sqrt(3 / max(value, WIDEST**-2))
        pair = []
        if value > 1 and np.abs(vector[np.isin(free, coefficients)]).sum() > 0.1:
            # The ridge between an autoregression and a response curves, so a straight step would soon fall off it.
            z = centre.z.copy()
            z[free] += SHORT * vector / value**0.5
            with contextlib.suppress(np.linalg.LinAlgError):
                yield _mean_only(engine.posterior(z), centre), SHORT**-2
            continue
        for sign in (-1, 1):
            for share in (1.0, 0.4):
                tick()
                z = centre.z.copy()
                z[free] = np.clip(z[free] + sign * share * reach * vector, space.lower[free], space.upper[free])
                with contextlib.suppress(np.linalg.LinAlgError):
                    member = engine.posterior(z)
                    if member.evaluation.llf > top - 5:
                        pair.append((member, share, top - member.evaluation.llf))
                        break
        weights = [share * math.exp(1.5 * share**2 - max(drop, 0)) / 6 for _, share, drop in pair]
        weights = [weight / (2 / 3 + sum(weights)) for weight in weights]
        if value > NARROW and len(pair) == 2 and pair[0][1] == pair[1][1]:
            # A narrow peak is Gaussian, and its drops tell its width better than the curvature did.
            weights = [1 / max(2 * (pair[0][2] + pair[1][2]), 4 * pair[0][1] ** 2 / 6)] * 2
        yield from ((member, weight) for (member, *_), weight in zip(pair, weights))


def _height(engine: Engine, z: Array) -> float:
    with contextlib.suppress(np.linalg.LinAlgError):
        return engine.evaluate(z).llf
    return -math.inf


def _unseen(engine: Engine, centre: Posterior, free: Array) -> Weighted:
    """A response that shrank to nothing may only be too small to see. Add the largest that the data allow."""
    problem = engine.problem
    faint = -math.log(problem.design.dof)
    for block in problem.prior.blocks:
        part = block.sources[0].component
        own = [each for each in problem.prior.components if each.owner == block.input]
        alone = len(block.sources) == len(own) or part.knots is None
        if (
            block.input == part.owner
            and alone
            and part.index in free
            and all(centre.z[s.component.index] < faint for s in block.sources)
        ):
            z = centre.z.copy()
            for k, hyper in zip(part.shape, part.hypers):
                if k in free and hyper.grid:  # the shape of nothing means nothing, so take a middling one
                    middle = hyper.grid[len(hyper.grid) // 2]
                    z[k] = math.log(middle) if hyper.lower > 0 else middle
            sizes = np.arange(max(faint - 8, problem.space.lower[part.index]), 8, 1.5)
            yield from _furthest(engine, centre, z, part.index, sizes)


def unbounded_sizes(engine: Engine, centre: Posterior, sizes: Iterable[int]) -> Weighted:
    """A process that vanished, or took in all the noise, may only seem to. Add the least extreme the data allow."""
    space = engine.problem.space
    z = centre.z
    for k in sizes:
        inwards, end = (2.0, space.upper[k]) if 2 * z[k] < space.lower[k] + space.upper[k] else (-2.0, space.lower[k])
        yield from _furthest(engine, centre, z, k, np.arange(z[k] + 2 * inwards, end, inwards))


def _furthest(engine: Engine, centre: Posterior, start: Array, index: int, values: Array) -> Weighted:
    """Yield the posterior at the last of a coordinate's values before the likelihood falls away, if there is one."""
    points = (np.where(np.arange(len(start)) == index, value, start) for value in values)
    allowed = list(itertools.takewhile(lambda z: _height(engine, z) >= centre.evaluation.llf - 1.5, points))
    if allowed:
        yield engine.posterior(allowed[-1]), UNSEEN
