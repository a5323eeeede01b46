"""A fitted posterior, apart from how it is shown."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..engines.base import Engine, Posterior
from ..engines.residuals import drawn_innovations
from ..engines.woodbury import by_blocks
from ..kalman.compiled import Array
from ..kernels import Kernel
from ..kernels.processes import AtKnots
from ..posterior.change import check_change
from ..posterior.checks import Finding, examine
from ..posterior.inference.heteroskedasticity import Change, allowing_for_change, can_allow, change_in_variance
from ..posterior.inference.sandwich import Sandwich, recentred
from ..posterior.inference.significance import InputTest
from ..posterior.linearity import check_linearity
from ..posterior.marginal import Marginal
from ..posterior.mixture import Mixture, around
from ..posterior.predictor.responses import response_of
from ..posterior.responses import Response, effects
from ..problem.convolutional import TooFewRows
from ..problem.filtering import reusing_columns
from ..problem.rows import moves, rounding
from ..problem.scaling import Unidentified
from ..progress import tick, watching
from ..selection.constants import CHOICE, WIDER
from ..selection.resolve import Alternative, solve
from ..selection.setup import Setup
from ..terms.parameters import Space
from ..terms.specification import Specification
from .questions.inputs import tests_of


class Estimate(ABC):
    """A fit: an engine at its hyperparameters `z`, of which `free` were estimated. It never changes.

    All else is derived on first need. Results that keep a fit share one. `state` returns what restores its model.
    """

    sandwich: Sandwich | None = None  # what `cov_type` asked for; it is set before anything reads the bands

    def __init__(self, engine: Engine, z: Array, free: Array, state: Callable[[], dict[str, Any]]) -> None:
        self.engine = engine
        self.problem: Any = engine.problem
        self.z = z
        self.free = free
        self.state = state

    @abstractmethod
    def responses(self, conditional: bool) -> dict[str, Response]:
        """Return the response to each lagged input."""

    @abstractmethod
    def effects(self, conditional: bool) -> tuple[list[str], Marginal]:
        """Return the names of the flat effects, and their distribution in the user's units."""

    @property
    def kernels(self) -> dict[str, Kernel]:
        """The kernels along lags, with their estimated shapes fixed."""
        parts = (part for part in self.problem.prior.components if not isinstance(part.kernel, AtKnots))
        return {part.label: part.kernel.fixed(**part.values(self.z)) for part in parts}

    @cached_property
    def posterior(self) -> Posterior:
        """The posterior at the estimated hyperparameters."""
        return self.engine.posterior(self.z)

    @cached_property
    def curvature(self) -> Array:
        """Minus the Hessian in the free coordinates, or zeros at the very edge of what double precision can solve."""
        with contextlib.suppress(np.linalg.LinAlgError):
            return by_blocks(self.engine, self.z).negative_hessian(self.z, self.free)
        return np.zeros((len(self.free),) * 2)

    @property
    @abstractmethod
    def _wide(self) -> Mixture:
        """The posterior averaged over the hyperparameters."""

    def mixture(self, conditional: bool) -> Mixture:
        """Return the posterior with the hyperparameters fixed, or averaged over."""
        mixture = Mixture.single(self.posterior) if conditional else self._wide
        return recentred(mixture, self.robust) if self.sandwich else mixture

    @cached_property
    def robust(self) -> Posterior:
        """The posterior with the sandwich covariance, if there is one."""
        return self.sandwich.posterior(self.posterior) if self.sandwich else self.posterior

    @cached_property
    def tests(self) -> dict[str, InputTest]:
        """The test that each lagged input has no effect."""
        return tests_of(self)

    @property
    @abstractmethod
    def errors(self) -> Array:
        """Residuals that are independent and standard normal under the model, one for each row that is used."""

    @cached_property
    def covariance(self) -> Array:
        """The covariance of z. It is NaN for what is fixed, at a bound, or without effect on the likelihood."""
        return covariance_of(self.problem.space, self.z, self.free, self.curvature)


def covariance_of(space: Space, z: Array, free: Array, curvature: Array) -> Array:
    """Invert minus the Hessian in those of the coordinates `free` that the likelihood determines."""
    inside = (z[free] > space.lower[free] + 1e-6) & (z[free] < space.upper[free] - 1e-6)
    inside &= curvature.diagonal() > 1e-3
    while inside.any():
        values, vectors = np.linalg.eigh(curvature[np.ix_(inside, inside)])
        if values[0] > 1e-4:
            break
        inside[np.flatnonzero(inside)[np.abs(vectors[:, 0]).argmax()]] = False
    out = np.full((len(z),) * 2, np.nan)
    out[np.ix_(free[inside], free[inside])] = np.linalg.inv(curvature[np.ix_(inside, inside)])
    return out


class FIREstimate(Estimate):
    """The posterior of a FIR, with those of the models that its automatic choices could not rule out."""

    def __init__(self, setup: Setup, z: Array, free: Array) -> None:
        super().__init__(setup.engine, z, free, setup.state)
        self.selection = setup.selection
        self.request = setup.request

    def responses(self, conditional: bool) -> dict[str, Response]:
        return {name: self.response(name, conditional) for name in self.problem.spec.inputs}

    def effects(self, conditional: bool) -> tuple[list[str], Marginal]:
        return list(self.problem.scaling.effects), effects(self.mixture(conditional), self.alternatives(conditional))

    @cached_property
    def errors(self) -> Array:
        """Standard normal innovations at one draw from the posterior."""
        return drawn_innovations(self.posterior) / self._recency

    @property
    def _recency(self) -> Array | float:
        """What forgetting multiplies each row by."""
        discounts = self.problem.design.discounts
        return 1.0 if discounts is None else discounts**0.5

    @cached_property
    def _wide(self) -> Mixture:
        mixture = around(self.engine, self.posterior, self.free, lambda: self.curvature)
        # Choosing among structures fits some of the noise, the more so the fewer rows there are for each parameter.
        searched = (WIDER + CHOICE * len(self.z) / self.problem.design.dof) * bool(self.problem.spec.branches)
        mixture = mixture._replace(inflation=mixture.inflation * (1 + searched + self._rounded()))
        uneven = not self.sandwich and can_allow(self.posterior) and self._change
        return allowing_for_change(mixture) if uneven else mixture

    @cached_property
    def _change(self) -> Change | None:
        forgets = self.problem.design.discounts is not None  # then old rows need not fit
        return None if forgets else change_in_variance(self.posterior, self.errors)

    def _rounded(self) -> float:
        """Return what rounding adds to a variance, in proportion, where it repeats itself at each level of the input.

        Its bias has the variance step² / 12 without noise, and falls by exp(-(2π sd / step)²) with it.
        """
        problem = self.problem
        scale = self.posterior.evaluation.scale
        if scale > 8 * problem.floor or not problem.spec.branches or not rounding(problem.records[0].output):
            return 0.0
        bias = problem.floor * np.exp(-(np.pi**2) / 3 * (scale / problem.floor - 1))
        levels = sum(np.count_nonzero(moves(np.sort(track.values))) + 1 for track in problem.records[0].inputs.values())
        return float(bias / scale * problem.design.dof / levels)

    @cached_property
    def _alternatives(self) -> list[tuple[Posterior, Alternative]]:
        selection = self.selection
        found = []
        with watching("bands"), reusing_columns():
            for k, alternative in enumerate(selection.alternatives):
                tick()
                with contextlib.suppress(TooFewRows, Unidentified, np.linalg.LinAlgError):
                    found.append((selection.solved.get(k) or solve(alternative, self.problem), alternative))
        if self.sandwich:
            found = [(self.sandwich.posterior(each), other) for each, other in found if self.sandwich.suits(each)]
        return found

    def alternatives(self, conditional: bool, name: str | None = None) -> list[tuple[Posterior, float]]:
        """Return other models' posteriors and odds, but none that differ only in the response to another input."""
        pairs = [] if conditional else self._alternatives
        about = (None, name, self.problem.spec.own)
        return [(posterior, each.odds) for posterior, each in pairs if name is None or each.input in about]

    @cached_property
    def findings(self) -> list[Finding]:
        """What the checks find."""
        automatic = [name for name, lags in self.request.lags.items() if lags is None]
        integrating = {name: self._share(name, lambda spec: name in spec.integrated) for name in automatic}  # noqa: B023
        errors = self.errors * self._recency
        findings = examine(self.posterior, errors, integrating)
        if self._change:
            findings += self._change.findings(bool(self.sandwich) or can_allow(self.posterior))
        if any(finding.unbounded == "all" for finding in findings):
            return findings
        problem = self.problem
        rows = problem.design.rows - problem.design.starts[-1]
        responses = {name: Response.of(problem, Mixture.single(self.posterior), name) for name in problem.spec.inputs}
        sd = self.posterior.evaluation.scale**0.5 * problem.unit
        whitening = problem.noise.polynomial(self.z[problem.noise_index])
        findings += check_change(self.posterior, errors, responses) if problem.design.discounts is None else []
        return findings + check_linearity(problem.records[-1], rows, errors, responses, sd, whitening)

    def _share(self, name: str, test: Callable[[Specification], bool]) -> float:
        """Return the weight, in the mixture behind one input's bands, of the alternatives that pass a test."""
        others = [each for each in self.selection.alternatives if each.input in (None, name)]
        return sum(each.odds for each in others if test(each.spec)) / (1 + sum(each.odds for each in others))

    def response(self, name: str, conditional: bool) -> Response:
        """Return the response to one input, under this model alone or with all that the bands allow for."""
        response = response_of(self.problem, self.mixture(conditional), name)
        response.reverberates = not conditional and self.problem.spec.reverberates(name)
        others = self.alternatives(conditional, name)
        response.alternatives = [(response_of(each.problem, Mixture.single(each), name), odds) for each, odds in others]
        if not conditional and (self.request.automatic or self.problem.spec.own) and not self.problem.origin:
            found = {finding.unbounded for finding in self.findings if finding.input == name}
            response.unbounded = next((each for each in ("all", "taps", "sign", "gain") if each in found), "")
        return response
