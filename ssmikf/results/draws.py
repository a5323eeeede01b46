"""Posterior draws as a Dataset over ``chain`` and ``draw``, which is what ArviZ reads."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..kalman.compiled import Array
from ..progress import watching
from ..terms.specification import whole_number

MAX_NUMBERS = 500_000_000
FLAT: Any = object()  # the key of the flat effects, which no name of an input or term can equal


def collect(
    chain: Callable[[np.random.Generator], Iterator[dict[str, Array | float]]],
    axes: Mapping[str, pd.Index],
    draws: int,
    chains: int,
    warmup: int,
    rng: Any,
) -> xr.Dataset:
    """Run `chain` on independent streams. `axes` labels each quantity that is not a single number."""
    whole_number(draws, "draws")
    whole_number(chains, "chains")
    whole_number(warmup, "warmup", 0)
    if (numbers := chains * draws * sum(map(len, axes.values()))) > MAX_NUMBERS:
        raise ValueError(f"the draws would hold {numbers:,} numbers, and the limit is {MAX_NUMBERS:,}; ask for fewer")
    out: dict[str, Array] = {}
    with watching("sampling"):
        for number, stream in enumerate(np.random.default_rng(rng).spawn(chains)):
            for step, values in enumerate(chain(stream)):
                out = out or {name: np.empty((chains, draws, *np.shape(value))) for name, value in values.items()}
                for name in values:
                    out[name][number, step] = values[name]
    dims = {name: ("chain", "draw", *([axes[name].name] if name in axes else [])) for name in out}
    coords = {"chain": np.arange(chains), "draw": np.arange(draws)} | {axis.name: axis for axis in axes.values()}
    return xr.Dataset({name: (dims[name], values) for name, values in out.items()}, coords)
