"""A FIR once its automatic choices are made. A model and its results share one, and it never changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..data.record import Record
from ..data.sizes import steady_size, with_sizes
from ..engines.base import Engine
from ..engines.choose import check_size, make_engine
from ..kalman.compiled import Array
from ..optimize.two_step import noise_variance
from ..optimize.weights import pilot_fit, with_student_weights
from ..problem.convolutional import assemble
from ..problem.explicit.generalized import write_out
from ..problem.own_past import without_own_past
from ..problem.rows import Pads
from ..problem.scaling import Scaling, constant_inputs, warn_of_twins
from ..terms.families import FAMILIES, Family, size_of
from ..terms.specification import Specification
from .candidate import Request
from .forms.explicit import resolve_family
from .forms.predictor import or_unstable, predictor_form
from .resolve import Selection, opening, resolve


@dataclass(frozen=True)
class Setup:
    """What was asked for, and what was chosen. The sample begins at row `origin` of the last record."""

    request: Request
    engine_name: str
    noise_variance: str | float
    selection: Selection
    origin: int = 0

    @classmethod
    def choose(
        cls, records: list[Record], request: Request, engine: str, variance: str | float, search: bool = True
    ) -> "Setup":
        """Choose what `request` leaves open. Without `search` it is only checked, and a first guess is kept."""
        if request.family in FAMILIES and search:
            family = FAMILIES[request.family]
            for record in records:
                labels = record.labels(np.arange(len(record)))
                family.check(record.output, record.sizes(0, len(record)), record.name, labels)
            warn_of_twins(records, request.lags)
            return cls(request, engine, variance, resolve_family(records, request))
        request = request.without_choices(constant_inputs(records, request.lags, request.initial))
        first = assemble(records, opening(records, request))
        if engine != "auto":
            check_size(engine, first)  # before any choosing, which may take long
        warn_of_twins(records, request.lags)
        single_lags = engine in ("iterative", "kalman")  # they take no knots
        if not search:
            return cls(request, engine, variance, Selection(first))
        if request.predictor and request.predictor != "auto":
            return cls(request, engine, variance, predictor_form(records, request))
        selection = resolve(first, request, single_lags)
        if request.predictor and not any([*request.lags.values(), *request.kernels.values()]):
            selection = or_unstable(selection, records, request)
        return cls(request, engine, variance, selection)

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "Setup":
        """Invert `state`."""
        problem = _posed(FAMILIES.get(state["request"].family), **state["problem"])
        return cls(state["request"], state["engine"], state["noise_variance"], Selection(problem, **state["selection"]))

    def state(self) -> dict[str, Any]:
        """Return what is saved."""
        selection = self.selection
        return {
            "model": "FIR",
            "problem": self.problem.ingredients(),
            "request": self.request,
            "engine": self.engine.name,
            "noise_variance": self.noise_variance,
            "selection": {"start": selection.start, "alternatives": selection.alternatives, "tried": selection.tried},
        }

    @property
    def family(self) -> Family | None:
        """None for Gaussian or Student's t noise."""
        return FAMILIES.get(self.request.family)

    @property
    def problem(self) -> Any:
        """A `Problem`, or with a family a `Generalized` one."""
        return self.selection.problem

    @cached_property
    def records(self) -> list[Record]:
        """The user's records."""
        own = self.problem.spec.own
        return [without_own_past(record, own) for record in self.problem.records] if own else self.problem.records

    @property
    def record(self) -> Record:
        """The last of them, of which predictions and residuals speak."""
        return self.records[-1]

    @property
    def rows(self) -> Array:
        """The rows of the sample that are used."""
        problem = self.problem
        rows = (problem.last_rows if self.family else problem.design.rows - problem.design.starts[-1]) - self.origin
        return rows[rows >= 0]

    @property
    def start(self) -> Array | None:
        """Where choosing the model left the hyperparameters, if it had to be chosen."""
        start = self.selection.start
        return None if start is None else np.array([start[name] for name in self.problem.space.names])

    @property
    def _streamed(self) -> bool:
        """Whether the history lives on only in the statistics of the selection's engine."""
        return not self.family and self.problem.origin is not None

    @cached_property
    def engine(self) -> Engine:
        """What solves the problem."""
        engine = self.selection.engine
        if engine and ((self.engine_name, self.noise_variance) == ("auto", "profile") or self._streamed):
            return engine
        return make_engine(self.engine_name, self.problem, noise_variance(self.noise_variance, self.problem))

    def size_of(self, given: dict[str, Any]) -> Any:
        """Return whichever of the weights, exposure and trials the model takes, and refuse the others."""
        return asked_size(self.request.family, given)

    def sized(self, record: Record, endog: Any, given: dict[str, Any]) -> Record:
        """Return a record whose last rows are the new `endog`, with their weights, exposure or trials."""
        sizes = self.size_of(given)
        if self.family is None:
            return with_sizes(record, endog, sizes, "weights")
        name = self.family.size_name
        return with_sizes(
            record, endog, steady_size(self.record, name, "the new rows") if sizes is None else sizes, name
        )

    def on(self, problem: Any, origin: int = 0) -> "Setup":
        """Return the same choices for a problem that is posed already."""
        selection = Selection(problem, None, self.selection.alternatives, self.selection.tried)
        return replace(self, selection=selection, origin=origin)

    def alone(self, problem: Any, engine: Engine | None = None) -> "Setup":
        """Return the same without the alternatives, and perhaps with an engine that holds statistics of its own."""
        return replace(self, selection=Selection(problem, tried=self.selection.tried, engine=engine), origin=0)

    def pose(
        self,
        records: list[Record],
        spec: Specification,
        scaling: Scaling | None = None,
        pads: Sequence[Pads] = (),
        start: Array | None = None,
    ) -> Any:
        """Return the problem of other records. Student's t gives their rows weights, from a fit that has a `start`."""
        problem = _posed(self.family, records, spec, scaling, pads)
        return with_student_weights(pilot_fit(problem, start)).problem if self.request.family == "t" else problem


def asked_size(family: str, given: dict[str, Any]) -> Any:
    """Return whichever of the weights, exposure and trials a FIR of this family takes, and refuse the others."""
    if family == "t" and any(value is not None for value in given.values()):
        raise ValueError("family='t' estimates a weight for each row, so it takes no weights, exposure or trials")
    return size_of(FAMILIES.get(family), **given)


def _posed(
    family: Family | None, records: list[Record], spec: Specification, scaling: Scaling | None, pads: Sequence[Pads]
) -> Any:
    return write_out(records, spec, family) if family else assemble(records, spec, scaling, pads)
