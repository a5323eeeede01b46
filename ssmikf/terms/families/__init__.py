"""The distributions of an outcome, other than the Gaussian. A new one is a file here and an entry in `FAMILIES`."""

from typing import Any

from .base import Family
from .counts import Binomial, NegativeBinomial, Poisson
from .gamma import Gamma

FAMILIES: dict[str, Family] = {kind.name: kind() for kind in (Poisson, Binomial, NegativeBinomial, Gamma)}


def size_name(family: Family | None) -> str:
    """Return which of "weights", "exposure" and "trials" a family takes. None is the Gaussian."""
    return family.size_name if family else "weights"


def size_of(family: Family | None, **given: Any) -> Any:
    """Return whichever of the weights, exposure and trials the family takes, and refuse the others."""
    own = size_name(family)
    for name, value in given.items():
        if value is not None and name != own:
            raise ValueError(f"the {family.name if family else 'gaussian'} family takes {own}, not {name}")
    return given.get(own)
