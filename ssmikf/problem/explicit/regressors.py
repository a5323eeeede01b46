"""The terms of an additive model, written out as standardized rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from ...data.frame import Axis, Frame
from ...kalman.compiled import Array
from ...terms.covariates import Random
from ...terms.specification import choice
from ...terms.term import MAX_CELLS, Columns, Term
from ...terms.units import Unit
from ..design import slices

MAX_COEFFICIENTS = 8000
RECORD = "number of the record"  # the key of a frame's column, if its rows come from several: 0 for the model's own
_MANY_GROUPS = 300
_APART = 50  # spans of time between records, over which the slowest process forgets


class Rows(NamedTuple):
    """Rows of the linear predictor: `matrix` θ, plus each timed term's process at `positions` times its loading.

    Attributes
    ----------
    matrix : ndarray or sparse array
    positions : ndarray
    loadings : dict
        By timed term. None stands for 1, and a term that is left out has 0.
    fresh : dict
        By term, prior variance that θ does not hold.
    """

    matrix: Any
    positions: Array
    loadings: dict[str, Array | None]
    fresh: dict[str, Array]

    def take(self, index: Array) -> "Rows":
        """Return some of the rows."""
        loadings = {name: None if each is None else each[index] for name, each in self.loadings.items()}
        fresh = {name: each[index] for name, each in self.fresh.items()}
        return Rows(self.matrix[index], self.positions[index], loadings, fresh)


def dense(matrix: Any) -> Array:
    """Return a matrix as an array."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def times(matrix: Any, right: Array) -> Array:
    """Return a product, in SciPy's BLAS so that one thread pool does all the work."""
    if sparse.issparse(matrix) or matrix.size == 0:
        return matrix @ right
    return blas.dgemv(1.0, matrix.T, right, trans=True) if right.ndim == 1 else blas.dgemm(1.0, right.T, matrix.T).T


def shifts(frame: Frame, time: Axis) -> Array:
    """Return what moves each row's time so far from other records' that no process carries over."""
    if RECORD not in frame.columns:
        return np.zeros(frame.length)
    return frame.columns[RECORD] * _APART * np.ceil(time.read(time.labels[-1:]))


def _carry_groups(terms: list[Term], rows: int) -> None:
    """Let the filter carry the largest exchangeable term, if it has no time to run along and that is cheaper."""
    groups = [term for term in terms if isinstance(term, Random) and term.edges is None and term.size > _MANY_GROUPS]
    if groups and not any(term.timed for term in terms):
        largest = max(groups, key=lambda term: term.size)
        size = sum(term.size + len(term.effects) for term in terms)
        others = size - largest.size
        if size > MAX_COEFFICIENTS or (rows * others**2 < size**3 and rows * others <= MAX_CELLS):
            largest.carry()


@dataclass(frozen=True)
class Regressors:
    """θ holds each term's coefficients, then the constant if there is one, then the terms' flat effects.

    Attributes
    ----------
    centres, scales : ndarray
        The unit of each column.
    """

    terms: list[Term]
    time: Axis
    constant: bool
    centres: Array
    scales: Array

    @classmethod
    def measure(
        cls, terms: list[Term], values: list[Any], time: Axis, positions: Array, constant: bool
    ) -> tuple["Regressors", Rows]:
        """Choose units for settled terms, and return the rows too."""
        _carry_groups(terms, len(positions))
        size = sum(term.size + len(term.effects) for term in terms)
        if size > MAX_COEFFICIENTS:
            raise ValueError(f"the terms have {size:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}")
        filtered = any(term.timed or term.processes for term in terms)
        written = size if filtered else sum(len(term.effects) for term in terms)
        if written * len(positions) > MAX_CELLS:
            raise ValueError(f"{len(positions):,} rows by {written:,} columns pass the limit of {MAX_CELLS:,} cells")
        parts = [term.columns(each, positions) for term, each in zip(terms, values)]
        units = [unit for term, part in zip(terms, parts) if term.size for unit in [term.units(part.basis)] * term.size]
        units += [Unit(0.0, 1.0)] * constant
        for term, part in zip(terms, parts):
            for name, column in zip(term.effects, part.flat.T):
                # A slope in time counts from the first row, where the filter learns it.
                units.append(Unit.of(column, column.mean() if constant and not name.endswith(".slope") else 0.0))
                if units[-1].scale <= 1e-14 * np.abs(column).max():
                    raise ValueError(f"{name!r} is constant; the model has a constant already")
        centres, scales = np.reshape(units, (-1, 2)).T
        regressors = cls(terms, time, constant, centres * constant, scales)
        positions = regressors.filtered_along(dict(zip(terms, values)), positions)
        return regressors, regressors.join(dict(zip(terms, parts)), positions, True)

    @cached_property
    def timed(self) -> bool:
        """Whether any term runs along time."""
        return any(term.timed for term in self.terms)

    @cached_property
    def carried(self) -> Random | None:
        """The term along whose groups the filter runs, if it does not run along time."""
        return next((term for term in self.terms if isinstance(term, Random) and term.processes), None)

    def filtered_along(self, values: dict[Term, Any], times: Array) -> Array:
        """Return the positions of some rows on the axis that the filter runs along."""
        return self.carried.positions(values[self.carried]) if self.carried and self.carried in values else times

    @cached_property
    def effects(self) -> list[str]:
        """The names of the flat effects."""
        return ["const"] * self.constant + [name for term in self.terms for name in term.effects]

    @cached_property
    def places(self) -> dict[str, tuple[slice, slice]]:
        """Where each term's coefficients and flat effects lie in θ."""
        count = len(self.terms)
        where = slices([*(t.size for t in self.terms), int(self.constant), *(len(t.effects) for t in self.terms)])
        return {term.name: (where[k], where[count + 1 + k]) for k, term in enumerate(self.terms)}

    def join(self, parts: dict[Term, Columns], positions: Array, whole: bool) -> Rows:
        """Put some terms' columns into rows. Only the `whole` predictor has the constant, and so centres."""
        count = len(positions)
        pieces = []
        for term, part in parts.items():
            pieces += [
                (where, block) for where, block in zip(self.places[term.name], part[1::-1]) if where.stop > where.start
            ]
        if whole and self.constant:
            first = len(self.scales) - len(self.effects)
            pieces.append((slice(first, first + 1), np.ones((count, 1))))
        pieces = [(where, self._standardized(block, where, whole)) for where, block in pieces]
        filled = sum(block.size for _, block in pieces)
        if whole and not (self.timed or self.carried) and filled < 0.1 * count * len(self.scales):
            ordered = sorted(pieces, key=lambda piece: piece[0].start)
            matrix = sparse.hstack([sparse.csr_array(block) for _, block in ordered], "csr")
        else:
            matrix = np.zeros((count, len(self.scales)))
            for where, block in pieces:
                matrix[:, where] = dense(block)
        loadings = {term.name: part.loading for term, part in parts.items() if term.processes}
        fresh = {term.name: part.fresh for term, part in parts.items() if part.fresh is not None and part.fresh.any()}
        return Rows(matrix, positions, loadings, fresh)

    def _standardized(self, block: Any, where: slice, whole: bool) -> Any:
        if sparse.issparse(block):
            return block / self.scales[where.start]
        return (block - self.centres[where] * whole) / self.scales[where]

    def rows(self, frame: Frame, strict: bool) -> tuple[Rows, Array, dict[str, Array]]:
        """Return the rows of `frame` that can be given, their numbers, and by cause a mask of the others."""
        values = [term.read(frame) for term in self.terms]
        positions = self.time.read(frame.times) if self.timed else np.zeros(frame.length)
        unknown = {term.name: term.unknown(each, strict) for term, each in zip(self.terms, values)}
        known = np.flatnonzero(~np.logical_or.reduce([np.isnan(positions), *unknown.values()]))
        given = {term: each[known] for term, each in zip(self.terms, values)}
        parts = {term: term.columns(each, positions[known]) for term, each in given.items()}
        positions = positions + shifts(frame, self.time) if self.timed else positions
        return self.join(parts, self.filtered_along(given, positions[known]), True), known, unknown

    def term(self, name: str) -> Term:
        """Return the term of this name."""
        terms = {term.name: term for term in self.terms}
        return terms[choice(name, terms, "the term")]

    def require_groups(self, rows: Rows, what: str) -> None:
        """Refuse rows of a group that has no coefficient, since nothing would tie such rows together."""
        for name in rows.fresh:
            if isinstance(self.term(name), Random):
                raise ValueError(
                    f"{what} takes only the groups of {name!r} that were fitted; predict and append take any"
                )

    def user_effects(self) -> Array:
        """Return the matrix that takes θ to the flat effects in the user's units."""
        first = len(self.scales) - len(self.effects)
        matrix = np.eye(len(self.effects), len(self.scales), first) / self.scales
        if self.constant:
            matrix[0] -= self.centres / self.scales
        return matrix
