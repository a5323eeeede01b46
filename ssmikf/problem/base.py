"""What every problem is, whether its design is convolutional or explicit. All is in standardized units.

    η = Z θ,        θ ~ Markov priors, then flat effects
    y ~ family(η + disturbance)

z holds the parameters of θ's prior, then the disturbance's, then the family's.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

from ..terms.families import Family
from ..terms.parameters import Space
from ..terms.prior import Prior


class TooFewRows(ValueError):
    """The data leave too few usable rows for the model."""


def require_rows(count: int, needed: int, left_out: dict[str, int]) -> None:
    """Refuse too few rows, and say why the others were left out."""
    if count < needed:
        why = "".join(f"; {rows} left out for {reason}" for reason, rows in left_out.items())
        raise TooFewRows(f"only {count} rows can be used and the model needs {needed}{why}")


class BaseProblem(ABC):
    """A design, a prior, a disturbance and a family: all that the optimizer and the results need of any problem.

    Attributes
    ----------
    design
        Has `columns`, where each block of the prior lies in θ; `size`, the length of θ; `flat`, the number of
        flat effects; and `dof`, the rows that are left once those are integrated out.
    family : Family or None
        None is Gaussian.
    unit : float
        What takes η to the user's units.
    weight : float
        The user's weight that counts as 1.
    left_out : dict of int
        How many rows were left out, by reason.
    """

    design: Any
    prior: Prior
    family: Family | None
    unit: float
    weight: float
    left_out: dict[str, int]

    @property
    def many_inputs(self) -> bool:
        """Whether there are enough responses that each one's hyperparameters are best handled alone."""
        return False

    @property
    def sizes(self) -> list[int]:
        """Where the logs of the priors' sizes lie in z."""
        return [part.index for part in self.prior.components]

    @property
    @abstractmethod
    def space(self) -> Space:
        """The parameters."""

    @property
    @abstractmethod
    def log_jacobian(self) -> float:
        """What takes an engine's log-likelihood to the user's."""

    @property
    @abstractmethod
    def noise_parameters(self) -> int:
        """How many parameters the disturbance has."""

    @cached_property
    def noise_index(self) -> slice:
        """Where they lie in z."""
        return slice(self.prior.size, self.prior.size + self.noise_parameters)

    @property
    def effects(self) -> slice:
        """Where the flat effects lie in θ."""
        return slice(self.design.size - self.design.flat, self.design.size)
