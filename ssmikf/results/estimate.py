"""A fitted posterior, apart from how it is shown."""

import contextlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..engines.base import Posterior
from ..engines.residuals import drawn_innovations
from ..kalman.compiled import Array
from ..posterior.checks import Finding, examine
from ..posterior.mixture import Mixture, around
from ..posterior.responses import Response
from ..problem.convolutional import TooFewRows
from ..problem.filtering import reusing_columns
from ..problem.rows import moves, rounding
from ..problem.scaling import Unidentified
from ..progress import tick, watching
from ..selection.resolve import Alternative, solve
from ..terms.specification import Specification

_CHOICES = 3


class Estimate:
    """A posterior, and what is derived from it on first need. Results that keep a fit share one."""

    def __init__(self, model: Any, z: Array) -> None:
        self.model, self.engine, self.z, self.free = model, model._engine, z, model._free()
        self.problem = self.engine.problem

    @cached_property
    def posterior(self) -> Posterior:
        """The posterior at the estimated hyperparameters."""
        return self.engine.posterior(self.z)

    @cached_property
    def curvature(self) -> Array:
        """Minus the Hessian in the free coordinates, or zeros at the very edge of what double precision can solve."""
        with contextlib.suppress(np.linalg.LinAlgError):
            return self.engine.apart(self.z).bend(self.z, self.free)
        return np.zeros((len(self.free),) * 2)

    @cached_property
    def _wide(self) -> Mixture:
        return around(self.engine, self.posterior, self.free)

    def mixture(self, conditional: bool) -> Mixture:
        """Return the posterior with the hyperparameters fixed, or averaged over."""
        return Mixture.single(self.posterior) if conditional else self._wide

    @cached_property
    def errors(self) -> Array:
        """Standard normal innovations at one draw from the posterior."""
        return drawn_innovations(self.posterior)

    @cached_property
    def covariance(self) -> Array:
        """The covariance of z. It is NaN for what is fixed, at a bound, or without effect on the likelihood."""
        space, z = self.problem.space, self.z[self.free]
        inside = (z > space.lower[self.free] + 1e-6) & (z < space.upper[self.free] - 1e-6)
        inside &= self.curvature.diagonal() > 1e-3
        while inside.any():
            values, vectors = np.linalg.eigh(self.curvature[np.ix_(inside, inside)])
            if values[0] > 1e-4:
                break
            inside[np.flatnonzero(inside)[np.abs(vectors[:, 0]).argmax()]] = False
        out = np.full((len(self.z),) * 2, np.nan)
        out[np.ix_(self.free[inside], self.free[inside])] = np.linalg.inv(self.curvature[np.ix_(inside, inside)])
        return out


class FIREstimate(Estimate):
    """The posterior of a FIR, with those of the models that its automatic choices could not rule out."""

    @cached_property
    def _wide(self) -> Mixture:
        mixture = around(self.engine, self.posterior, self.free, lambda: self.curvature)
        # Choosing among structures fits some of the noise, the more so the fewer rows there are for each parameter.
        choices = _CHOICES * len(self.z) * bool(self.problem.spec.branches)
        return mixture._replace(inflation=mixture.inflation * (1 + choices / self.problem.design.dof + self._rounded()))

    def _rounded(self) -> float:
        """Return what rounding adds to a variance, in proportion, where it repeats itself at each level of the input.

        Its bias has the variance step² / 12 without noise, and falls by exp(-(2π sd / step)²) with it.
        """
        problem, scale = self.problem, self.posterior.evaluation.scale
        if scale > 8 * problem.floor or not problem.spec.branches or not rounding(problem.records[0].output):
            return 0.0
        bias = problem.floor * np.exp(-(np.pi**2) / 3 * (scale / problem.floor - 1))
        levels = sum(np.count_nonzero(moves(np.sort(track.values))) + 1 for track in problem.records[0].inputs.values())
        return float(bias / scale * problem.design.dof / levels)

    @cached_property
    def _alternatives(self) -> list[tuple[Posterior, Alternative]]:
        selection, found = self.model._selection, []
        with watching("bands"), reusing_columns():
            for k, alternative in enumerate(selection.alternatives):
                tick()
                with contextlib.suppress(TooFewRows, Unidentified, np.linalg.LinAlgError):
                    found.append((selection.solved.get(k) or solve(alternative, self.problem), alternative))
        return found

    def alternatives(self, conditional: bool, name: str | None = None) -> list[tuple[Posterior, float]]:
        """Return other models' posteriors and odds, but none that differ only in the response to another input."""
        pairs = [] if conditional else self._alternatives
        return [(posterior, each.odds) for posterior, each in pairs if name is None or each.input in (None, name)]

    @cached_property
    def findings(self) -> list[Finding]:
        """What the checks find."""
        automatic = [name for name, lags in self.model._request.lags.items() if lags is None]
        integrating = {name: self._share(name, lambda spec: name in spec.integrated) for name in automatic}  # noqa: B023
        return examine(self.posterior, self.errors, integrating)

    def _share(self, name: str, test: Callable[[Specification], bool]) -> float:
        """Return the weight, in the mixture behind one input's bands, of the alternatives that pass a test."""
        others = [each for each in self.model._selection.alternatives if each.input in (None, name)]
        return sum(each.odds for each in others if test(each.spec)) / (1 + sum(each.odds for each in others))

    def response(self, name: str, conditional: bool) -> Response:
        """Return the response to one input, under this model alone or with all that the bands allow for."""
        response = Response.of(self.problem, self.mixture(conditional), name)
        others = self.alternatives(conditional, name)
        response.alternatives = [(Response.of(each.problem, Mixture.single(each), name), odds) for each, odds in others]
        if not conditional and self.model._request.automatic and not self.problem.origin:
            found = {finding.unbounded for finding in self.findings if finding.input == name}
            response.unbounded = next((each for each in ("all", "taps", "sign", "gain") if each in found), "")
        return response
