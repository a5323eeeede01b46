"""A response that differs by the season or regime of the output's row."""

from typing import Any

import numpy as np
import pandas as pd

from ..data.frame import Frame
from ..kalman.compiled import Array
from .covariates import Categorical, Random
from .distributed import Lags
from .term import Term


class LevelLags(Lags):
    """The response in the rows whose column `source` has one `level`. In the others it is zero."""

    def __init__(self, x: Any, lags: Any, kernel: Any, source: str, level: Any, *, name: str) -> None:
        super().__init__(x, lags, kernel, name=name)
        self.options |= {"source": source, "level": level}

    def acts_on(self, frame: Frame) -> Array:
        return pd.Index(frame.column(self.options["source"])).isin([self.options["level"]])

    def read(self, frame: Frame) -> Array:
        # Measured from its mean, the input's origin changes neither the prior's size nor the effects of the levels.
        return (super().read(frame) - np.nanmean(self.track.values)) * self.acts_on(frame)[:, None]


def by_level(terms: list[Term]) -> list[Term]:
    """Return the terms with one for each level of a `Lags` that has `by`, and a term that holds those levels."""
    grouped = {term.column for term in terms if isinstance(term, Categorical | Random)}
    out: list[Term] = []
    for term in terms:
        if not isinstance(term, Lags) or term.by is None:
            out.append(term)
            continue
        effect = Categorical(term.by, name=None if getattr(term.by, "name", None) else f"{term.name}.by")
        for level in pd.Categorical(effect.data).remove_unused_categories().categories.tolist():
            own = LevelLags(
                term.data, **term.options, source=str(effect.column), level=level, name=f"{term.name}[{level}]"
            )
            own.column = term.column
            out.append(own)
        out += [effect] * (effect.column not in grouped)
        grouped.add(effect.column)
    return out
