"""Contrasts between taps, and their covariance, with labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...kalman.compiled import Array
from ...posterior.inference.contrasts import correlation, marginal, reader
from ...posterior.responses import Response
from ...terms.specification import MAX_LAGS, choice
from ..bands import labelled

_MOST_TAPS = 5000


class Contrasts:
    """Linear functions of the responses of one output."""

    def _responses(self, conditional: bool) -> dict[str, Response]:
        raise NotImplementedError

    def get_contrast(
        self, weights: Mapping[str, Any], lags: Any = None, alpha: float = 0.05, conditional: bool = False
    ) -> xr.Dataset:
        """Return a weighted sum of taps over inputs and lags, such as the difference between two gains.

        Parameters
        ----------
        weights : dict
            By input, a number, or a number for each of `lags`.
        lags : int, range or list, optional
            Those to sum over; ``n`` means 0 to n. By default all, so that the gains are combined.
        alpha, conditional
            As for `get_impulse_response`.

        Returns
        -------
        xarray.Dataset
            One ``estimate``, ``sd``, ``lower`` and ``upper``.
        """
        if not isinstance(weights, Mapping | pd.Series) or len(weights) == 0:
            raise ValueError("weights must be a dict by input, such as {'a': 1, 'b': -1}")
        known = self._responses(conditional)
        picked = _read_lags(lags)
        parts = []
        for name, weight in weights.items():
            response = known[choice(str(name), known, "the input")]
            each = _read_weights(weight, picked, name)
            if picked is None and response.integrates:
                raise ValueError(f"the output integrates {name!r}, so its gain is infinite; give lags")
            parts += [(response, each)] * bool(each.any())
        if not parts:
            raise ValueError("every weight is zero")
        factors = np.array([each.item() if picked is None else 1.0 for _, each in parts])
        bands = factors * np.hstack([marginal(response, picked, each).band(alpha) for response, each in parts])
        estimates = bands[0]
        lower, upper = np.sort(bands[2:], axis=0)
        readers = [reader(response, picked, each) for response, each in parts]
        matrix = correlation([response for response, _ in parts], readers) if len(parts) > 1 else np.ones((1, 1))
        matrix = matrix * np.outer(np.sign(factors), np.sign(factors))
        # The bands need not be normal, so each side's reach adds up as the sd does.
        sd, below, above = (
            max(each @ matrix @ each, 0) ** 0.5 if np.isfinite(each).all() else np.inf
            for each in (np.abs(bands[1]), estimates - lower, upper - estimates)
        )
        total = estimates.sum()
        return labelled(np.array([total, sd, total - below, total + above]), {}, alpha)

    def cov_response(self, lags: Any = None, conditional: bool = False) -> pd.DataFrame:
        """Return the joint covariance of all inputs' taps. Its diagonal is the square of their `sd`.

        Parameters
        ----------
        lags : int, range or list, optional
            ``n`` means 0 to n. By default each input's window.
        conditional : bool
            As for `get_impulse_response`.

        Returns
        -------
        pandas.DataFrame
            Rows and columns have the levels ``input`` and ``lag``.
        """
        responses = self._responses(conditional)
        picked = _read_lags(lags)
        windows = {name: each.lags if picked is None else picked for name, each in responses.items()}
        if (count := sum(map(len, windows.values()))) > _MOST_TAPS:
            raise ValueError(f"cov_response stops at {_MOST_TAPS:,} taps, and there are {count:,}; give fewer lags")
        pairs = [(responses[name], np.asarray(window)) for name, window in windows.items()]
        sd = np.concatenate([marginal(*pair).sd for pair in pairs])
        matrix = correlation(list(responses.values()), [reader(*pair) for pair in pairs])
        labels = [(name, int(lag)) for name, window in windows.items() for lag in window]
        index = pd.MultiIndex.from_tuples(labels, names=["input", "lag"])
        with np.errstate(invalid="ignore"):  # a tap that the data do not limit
            return pd.DataFrame(matrix * sd * sd[:, None], index, index)


def _read_lags(lags: Any) -> Array | None:
    if lags is None:
        return None
    whole = isinstance(lags, int | np.integer) and lags <= MAX_LAGS
    picked = np.arange(lags + 1) if whole else np.asarray(lags)
    if picked.ndim != 1 or picked.size == 0 or picked.dtype.kind not in "iu" or np.abs(picked).max() > MAX_LAGS:
        raise ValueError(f"lags must be a whole number, a range or a list of whole numbers, not {lags!r}")
    return picked.astype(np.int64)


def _read_weights(weight: Any, lags: Array | None, name: Any) -> Array:
    count = 1 if lags is None else len(lags)
    values = np.asarray(weight)
    if values.dtype.kind not in "iuf" or values.shape not in ((), (count,)) or not np.isfinite(values).all():
        raise ValueError(f"the weight of {name!r} must be a finite number, or one for each of `lags`, not {weight!r}")
    return values * np.ones(count)
