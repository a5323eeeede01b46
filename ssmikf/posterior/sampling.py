"""Full Bayes. Each sweep moves z by Metropolis, and then draws everything else in one block.

For Gaussian rows the step in z uses the marginal likelihood, so it does not depend on the last draw.
Other rows have Gaussian surrogates. A draw is then a linear function of white noise, and the posterior is

    prior(z) * likelihood of the surrogates(z) * N(white) * exp(remainder(η, z))

z and η move together with the white noise held (block Metropolis); then the white noise moves on an ellipse.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..engines.base import Engine, Evaluation
from ..kalman.compiled import Array
from ..progress import tick
from ..terms.parameters import Space

_TAILS = 4.0  # the degrees of freedom of the independent proposals
_WIDEST = 2.0  # their first sd in z
Remainder = Callable[[Array, Array], float]


class Draw(NamedTuple):
    """z, its posterior, the sd of the noise over that posterior's, and for surrogates the white noise and η.

    `roughness` is the variance of the shocks of an adaptive walk's log variance.
    """

    z: Array
    posterior: Any
    stretch: float
    white: Array | None = None
    eta: Array | None = None
    roughness: float | None = None


class LogPrior:
    """The log density of z and of log σ².

    By default a size's square root is half-Cauchy, and a partial autocorrelation, any other z and log σ² are uniform.

    Parameters
    ----------
    space : Space
    given : dict
        SciPy distributions by name: of parameters; of ``scale``; and in place of ``NAME.ratio``, of ``NAME.variance``.
    unit : float
        What takes the variance of a process to the user's units.
    scale_unit : float, optional
        What takes σ² to the user's ``scale``, if it is estimated.
    """

    def __init__(
        self, space: Space, given: Mapping[str, Any], unit: float = 1.0, scale_unit: float | None = None
    ) -> None:
        separable = {name: k for k, name in enumerate(space.names) if space.separable(k)}
        variances = {name[:-5] + "variance": k for name, k in separable.items() if name.endswith(".ratio")}
        allowed = [*separable, *variances, *["scale"] * (scale_unit is not None)]
        for name, prior in given.items():
            if name not in allowed:
                raise ValueError(f"a prior is given for {name!r}, but may be given only for {allowed}")
            if name in variances and space.names[variances[name]] in given:
                raise ValueError(f"give a prior for {name!r} or for its ratio to the scale, not for both")
            if not hasattr(prior, "logpdf"):
                raise TypeError(f"the prior of {name!r} must be a SciPy distribution, not {prior!r}")
        self.space = space
        self.unit = unit
        self.scale_unit = scale_unit or 1.0
        self.own = {separable[name]: prior for name, prior in given.items() if name in separable}
        self.variances = {variances[name]: prior for name, prior in given.items() if name in variances}
        self.scale = given.get("scale")
        self.involves_scale = scale_unit is not None and bool(self.variances or self.scale)
        sizes = [k for k, name in enumerate(space.names) if name.endswith((".snr", ".ratio", "dispersion"))]
        self.sizes = [k for k in sizes if k not in self.own | self.variances]
        self.partial = [k for where in space.polynomials for k in range(where.start, where.stop)]

    def __call__(self, z: Array, scale: float = 1.0) -> float:
        space = self.space
        if (z < space.lower).any() or (z > space.upper).any():
            return -math.inf
        total = sum(z[k] / 2 - math.log1p(math.exp(z[k])) for k in self.sizes)
        total -= 2 * sum(math.log(math.cosh(z[k])) for k in self.partial)
        params = space.to_params(z) if self.own else z
        total += sum(float(prior.logpdf(params[k])) + z[k] * space.log[k] for k, prior in self.own.items())
        pairs = [(prior, math.exp(z[k]) * self.unit * scale) for k, prior in self.variances.items()]
        pairs += [(self.scale, self.scale_unit * scale)] if self.scale else []
        return total + sum(float(prior.logpdf(value)) + math.log(value) for prior, value in pairs)


def slice_step(density: Callable[[float], float], here: float, width: float, rng: np.random.Generator) -> float:
    """Take one of Neal's slice steps in a log density, from a bracket of `width` that shrinks."""
    level = density(here) - rng.exponential()
    low = here - width * rng.random()
    high = low + width
    while high - low > 1e-9 * width:
        there = rng.uniform(low, high)
        if density(there) > level:
            return there
        low, high = (there, high) if there < here else (low, there)
    return here


def llf_at(evaluation: Evaluation, dof: int, scale: float) -> float:
    """Return the likelihood at another σ² than its profile estimate."""
    ratio = evaluation.scale / scale
    return evaluation.llf + dof / 2 * (math.log(ratio) + 1 - ratio)


def next_scale(posterior: Any, prior: LogPrior, z: Array, scale: float, rng: np.random.Generator) -> float:
    """Draw σ² given z: exactly under Jeffreys' prior, and otherwise by a slice step from `scale`."""
    evaluation = posterior.evaluation
    dof = posterior.problem.design.dof
    if not prior.involves_scale:
        return evaluation.scale * dof / rng.chisquare(dof)

    def density(log: float) -> float:
        return llf_at(evaluation, dof, math.exp(log)) + prior(z, math.exp(log))

    return math.exp(slice_step(density, math.log(scale), 12 / dof**0.5, rng))


class _Proposals:
    """Random-walk and independent moves by turns, shaped by the draws of the warm-up."""

    def __init__(self, centre: Array, curvature: Array, rng: np.random.Generator) -> None:
        values, vectors = np.linalg.eigh(curvature)
        self.centre = centre
        self.root = vectors / np.sqrt(np.maximum(values, _WIDEST**-2))
        self.rng = rng

    def learn(self, seen: Array) -> None:
        self.centre = seen.mean(axis=0)
        deviations = seen - seen.mean(axis=0)
        self.root = np.linalg.cholesky((deviations.T @ deviations + 10 * self.root @ self.root.T) / (len(seen) + 10))

    def _density(self, point: Array) -> float:
        white = np.linalg.solve(self.root, point - self.centre)
        return -(_TAILS + len(point)) / 2 * math.log1p(white @ white / _TAILS)

    def __call__(self, here: Array, independent: bool) -> tuple[Array, float]:
        """Return a point, and the log of the Hastings ratio."""
        step = self.root @ self.rng.standard_normal(len(here))
        if not independent:
            return here + 2.0 / len(here) ** 0.5 * step, 0.0
        there = self.centre + step * (_TAILS / self.rng.chisquare(_TAILS)) ** 0.5
        return there, self._density(here) - self._density(there)


@dataclass
class Sampler:
    """Chains that start near `centre`, where `curvature` is minus the Hessian in the coordinates `free`."""

    engine: Engine
    centre: Array
    free: Array
    curvature: Array
    prior: LogPrior
    remainder: Remainder | None = None

    def _weigh(self, z: Array, white: Any, scale: float) -> tuple[float, Any, Any]:
        """Return the log posterior of z at this white noise, and with surrogates their posterior and η.

        σ² is integrated out, unless a prior involves it. Then it is `scale`.
        """
        height = self.prior(z, scale)
        try:
            if height == -math.inf:
                return height, None, None
            if self.prior.involves_scale:
                return height + llf_at(self.engine.evaluate(z), self.engine.problem.design.dof, scale), None, None
            if self.remainder is None:
                return height + self.engine.evaluate(z).llf, None, None
            posterior: Any = self.engine.posterior(z)
            eta = posterior.path(white)[2]
            return height + posterior.evaluation.llf + self.remainder(eta, z), posterior, eta
        except np.linalg.LinAlgError:
            return -math.inf, None, None

    def _slice(self, draw: Draw, rng: np.random.Generator) -> tuple[Draw, float]:
        """Take an elliptical slice step, and return what it adds to the log posterior."""
        assert self.remainder and draw.white is not None and draw.eta is not None
        mean = draw.posterior.fitted
        other = rng.standard_normal(len(draw.white))
        here = self.remainder(draw.eta, draw.z)
        across = draw.posterior.path(other, centred=True)[2]
        level = here - rng.exponential()
        angle = high = rng.uniform(0, 2 * math.pi)
        low = high - 2 * math.pi
        while high - low > 1e-9:
            eta = mean + (draw.eta - mean) * math.cos(angle) + across * math.sin(angle)
            if (there := self.remainder(eta, draw.z)) > level:
                white = draw.white * math.cos(angle) + other * math.sin(angle)
                return draw._replace(white=white, eta=eta), there - here
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = rng.uniform(low, high)
        return draw, 0.0

    def chain(self, draws: int, warmup: int, rng: np.random.Generator) -> Iterator[Draw]:
        """Yield the draws of one chain."""
        engine = self.engine
        free = self.free
        seen = []
        propose = _Proposals(self.centre[free], self.curvature, rng)
        first = engine.posterior(self.centre)
        white = np.zeros(first.freedom) if self.remainder else None  # type: ignore[attr-defined]
        scale = first.evaluation.scale
        height, _, eta = self._weigh(self.centre, white, scale)
        draw = Draw(self.centre, first, 1.0, white, eta)
        for step in range(-warmup, draws):
            tick()
            for independent in (False, True) if len(free) else ():
                z = draw.z.copy()
                z[free], hastings = propose(z[free], independent)
                there, posterior, eta = self._weigh(z, draw.white, scale)
                if there > -math.inf and there + hastings > height - rng.exponential():
                    draw = Draw(z, posterior, 1.0, draw.white, eta)
                    height = there
            for _ in range(2 if self.remainder else 0):
                draw, gain = self._slice(draw, rng)
                height += gain
            if step >= 0 or self.prior.involves_scale:
                draw = draw._replace(posterior=draw.posterior or engine.posterior(draw.z))
                if not engine.noise_variance:
                    scale = next_scale(draw.posterior, self.prior, draw.z, scale, rng)
                    draw = draw._replace(stretch=(scale / draw.posterior.evaluation.scale) ** 0.5)
            if self.prior.involves_scale:
                height = self._weigh(draw.z, None, scale)[0]
            if step >= 0:
                require_weight(height)
                yield draw
                continue
            seen.append(draw.z[free])
            if len(free) and len(seen) in (warmup // 2, warmup) and len(seen) > 20:
                propose.learn(np.array(seen[len(seen) // 3 :]))


def require_weight(height: float) -> None:
    """Refuse a chain whose warm-up has not reached the support of the priors."""
    if height == -math.inf:
        raise ValueError("the priors give no weight to any hyperparameters near those fitted")


def misfit(surrogate: Any, eta: Array) -> Any:
    """Return minus the log density of Gaussian rows, but for constants, at each η along the last axis."""
    return (surrogate.target - eta) ** 2 @ surrogate.weights / 2
