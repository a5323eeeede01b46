"""Several outputs whose responses are the rows of one SDE's C x (Chen and Ljung, section 7).

Each output keeps its own rows, noise and sizes. In units of its own σ, with G and H the block-diagonal Z'Z and Z'y,
L a root of the joint prior, and M = I + L'GL,

    -2 llf = Σ dof log(2π σ²) + Σ log|noise covariance| + log|M| + b'(y'y - H'L M⁻¹ L'H) b,      b = 1 / σ

which is concave in b, so every σ is profiled out. The flat effects have no 1 in M.
"""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from ...kalman import covariance
from ...kalman.chain import Chain, add
from ...kalman.compiled import Array
from ...kalman.factor import Factor
from ...problem.convolutional import Problem
from ...problem.design import slices
from ...terms.parameters import Parameter, Space
from ...terms.prior import Component
from ..base import Engine, Evaluation, Posterior, RootPosterior
from .moments import Moments

_LARGEST = 4000  # coefficients


class _Solution(NamedTuple):
    """The likelihood, each output's σ, and M's factor. `columns` says which entry of θ each of M's columns adds to."""

    llf: float
    sds: Array
    factors: list[Factor]
    columns: Array
    root: Array
    fitted: Array


def _is_row(part: Component) -> bool:
    return getattr(part.kernel, "output", None) is not None and not part.pulse


class Coupled(Engine):
    """The joint likelihood, in the user's units. z holds the shapes that outputs share, and then each one's own.

    Attributes
    ----------
    indices : list of ndarray
        Where each output's z lies in the joint one.
    """

    name = "information"

    def __init__(self, problems: dict[str, Problem]) -> None:
        self.problems = list(problems.values())
        self.places = slices([problem.design.size for problem in self.problems])
        if self.places[-1].stop > _LARGEST:
            raise ValueError(
                f"a kernel with several rows stops at {_LARGEST:,} coefficients, and the outputs have "
                f"{self.places[-1].stop:,}; use fewer lags, or correlated=True with a kernel of one row"
            )
        self.moments = [Moments(problem.design, problem.noise) for problem in self.problems]
        self.dof = np.array([problem.design.dof for problem in self.problems])
        # One item for each kernel of each input: its component in every output.
        self.shared = list(zip(*(filter(_is_row, problem.prior.components) for problem in self.problems), strict=True))
        parameters: dict[str, Parameter] = {}
        labels = []
        for k, (output, problem) in enumerate(problems.items()):
            space = problem.space
            common = [index for parts in self.shared for index in parts[k].shape]
            labels.append([name if j in common else f"{output}.{name}" for j, name in enumerate(space.names)])
            parameters |= {
                p[0]: Parameter(*p) for p in zip(labels[-1], space.lower, space.upper, space.log, space.steps)
            }
        names = sorted(parameters, key=lambda name: not all(name in own for own in labels))
        self.indices = [np.array([names.index(name) for name in own]) for own in labels]
        space = Space([parameters[name] for name in names], slice(0, 0), slice(0, 0))
        super().__init__(SimpleNamespace(space=space))  # type: ignore[arg-type]

    def _joint_chain(self, parts: tuple[Component, ...], z: Array) -> Chain:
        """Return the chain of one kernel's taps in all outputs, each scaled to its own size."""
        kernel: Any = parts[0].kernel
        length = max(part.length for part in parts)
        chain = kernel.whole.chain(length, **parts[0].values(z[self.indices[0]]))
        used = np.arange(length)[:, None] < [part.length for part in parts]
        totals = (used * covariance.variances(chain).reshape(length, -1)).sum(axis=0)
        if not (totals > 0).all():
            raise np.linalg.LinAlgError(f"a row of kernel {kernel.name!r} has no variance")
        sizes = np.exp([z[own[part.index]] for part, own in zip(parts, self.indices)])
        return chain._replace(output=chain.output * (used * np.sqrt(sizes / totals)).reshape(-1, 1))

    def _pieces(self, z: Array) -> list[tuple[Chain, Array]]:
        """Return independent chains whose sum is the prior, each with the entries of θ that it runs over."""
        pieces = []
        firsts = {}
        for problem, own, place in zip(self.problems, self.indices, self.places):
            for block, columns in zip(problem.prior.blocks, problem.design.columns):
                first = place.start + columns.start
                chains = []
                for source in block.sources:
                    if block.input and _is_row(source.component):
                        firsts[source.component] = first + source.component.delay
                    else:
                        chains.append(source.chain(source.component.sized(z[own])))
                pieces += [(add(chains), first + np.arange(columns.stop - columns.start))] if chains else []
        for parts in self.shared:
            chain = self._joint_chain(parts, z)
            lags = np.minimum(np.arange(chain.length // len(parts))[:, None], [part.length - 1 for part in parts])
            pieces.append((chain, (lags + [firsts[part] for part in parts]).ravel()))
        return pieces

    def solve(self, z: Array) -> _Solution:
        """Factor M, and profile out every σ."""
        whitened = [m.whitened(z[own][p.noise_index]) for m, p, own in zip(self.moments, self.problems, self.indices)]
        chains, columns = zip(*self._pieces(z))
        flat = [np.arange(place.start, place.stop)[p.effects] for p, place in zip(self.problems, self.places)]
        order = np.concatenate([*columns, *flat])
        factors = [Factor.of(chain) for chain in chains]
        blocks = slices([chain.length for chain in chains])

        def pull_back(rows: Array) -> Array:
            rows = np.ascontiguousarray(rows)
            for factor, block in zip(factors, blocks):
                factor.pull_back(rows[block])
            return rows

        gram = linalg.block_diag(*(each.gram[:-1, :-1] for each in whitened))
        precision = pull_back(pull_back(gram[order][:, order]).T)
        precision[np.diag_indices(blocks[-1].stop)] += 1
        root = linalg.cholesky(precision, lower=True, check_finite=False)
        pulled = pull_back(linalg.block_diag(*(each.gram[:-1, -1:] for each in whitened))[order])
        fitted = linalg.solve_triangular(root, pulled, lower=True, check_finite=False)
        residual = np.diag([each.gram[-1, -1] * (1 + 1e-14) for each in whitened]) - fitted.T @ fitted
        inverses = _inverse_sds(residual, self.dof)
        logdet = 2 * np.log(root.diagonal()).sum() + sum(each.logdet for each in whitened)
        deviance = self.dof @ np.log(2 * math.pi / inverses**2) + logdet + inverses @ residual @ inverses
        llf = sum(problem.log_jacobian for problem in self.problems) - deviance / 2
        return _Solution(float(llf), 1 / inverses, factors, order, root, fitted @ inverses)

    def evaluate(self, z: Array) -> Evaluation:
        return Evaluation(self.solve(z).llf, 1.0)

    def posterior(self, z: Array) -> Posterior:
        raise NotImplementedError("each output's posterior comes from a OneOutput")


def _inverse_sds(residual: Array, dof: Array) -> Array:
    """Maximize dof' log b - b' residual b / 2, one entry at a time."""
    own = residual.diagonal()
    if not (own > 0).all():
        raise np.linalg.LinAlgError("rounding has made a residual sum of squares negative")
    inverses = np.sqrt(dof / own)
    for _ in range(200):
        before = inverses.copy()
        for k in range(len(dof)):
            others = residual[k] @ inverses - own[k] * inverses[k]
            inverses[k] = (math.sqrt(others**2 + 4 * own[k] * dof[k]) - others) / (2 * own[k])
        if np.abs(inverses / before - 1).max() < 1e-10:
            break
    return inverses


class OneOutput(Engine):
    """One output's posterior given the data of all. The parameters that only the others have stay at `centre`."""

    name = Coupled.name

    def __init__(self, whole: Coupled, output: int, centre: Array) -> None:
        super().__init__(whole.problems[output])
        self.whole = whole
        self.output = output
        self.centre = centre

    def _solve(self, z: Array) -> tuple[_Solution, Evaluation]:
        joint = self.centre.copy()
        joint[self.whole.indices[self.output]] = z
        solution = self.whole.solve(joint)
        return solution, Evaluation(solution.llf - self.problem.log_jacobian, solution.sds[self.output] ** 2)

    def evaluate(self, z: Array) -> Evaluation:
        return self._solve(z)[1]

    def posterior(self, z: Array) -> Posterior:
        solution, evaluation = self._solve(z)
        inverse = np.ascontiguousarray(linalg.lapack.dtrtri(solution.root, lower=True)[0].T)
        for factor, block in zip(solution.factors, slices([len(factor.gains) for factor in solution.factors])):
            inverse[block] = factor.color(inverse[block])
        place = self.whole.places[self.output]
        root = (np.arange(place.start, place.stop)[:, None] == solution.columns) @ inverse * evaluation.scale**0.5
        return RootPosterior(self.problem, z, evaluation, root @ solution.fitted, root)
