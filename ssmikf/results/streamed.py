"""The results of `append` on a long record, which read the history only if they are asked about it."""

from typing import Any

from ..data.record import Record, spliced
from .fir import FIRResults

_FROM_STATISTICS = """aic aicc bic bse conf_int cov_params df_model df_resid engine fixed_params forecast get_effects
get_forecast get_frequency_response get_gain get_impulse_response get_response get_step_response hqic
impulse_responses kernels llf llf_se nobs_effective param_names params scale selection"""


class Streamed(FIRResults):
    """`first` are the last results that held the whole record, and `latest` hold only its end."""

    def __init__(self, first: FIRResults, pieces: tuple, latest: FIRResults) -> None:
        self._first, self._pieces, self._latest = first, pieces, latest
        self.nobs = latest._record.forgotten + len(latest._record)

    def append(
        self, endog: Any, inputs: Any = None, exog: Any = None, refit: bool = False, fit_kwargs: Any = None
    ) -> Any:
        latest = None if refit else self._latest._streamed(endog, inputs, exog)
        if latest is None:
            return super().append(endog, inputs, exog, refit, fit_kwargs)
        return Streamed(self._first, (self._pieces, latest._record), latest)

    append.__doc__ = FIRResults.append.__doc__

    def _records(self) -> list[Record]:
        records, link = [], self._pieces
        while link:
            link, record = link
            records.append(record)
        return records[::-1]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "model" in self.__dict__ or "_first" not in self.__dict__:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self.__dict__.update(self._first._grown(spliced(self._first._record, self._records()), None).__dict__)
        return getattr(self, name)

    def __reduce__(self) -> tuple:
        # A long chain of pieces would overflow pickle's recursion.
        return FIRResults._grown, (self._first, spliced(self._first._record, self._records()), None)


def _delegated(name: str) -> Any:
    class Delegate:
        """Not a property, so that reading the history can shadow it."""

        __doc__ = getattr(getattr(FIRResults, name, None), "__doc__", None)

        def __get__(self, results: Streamed | None, owner: type) -> Any:
            return self if results is None else getattr(results._latest, name)

    return Delegate()


for _name in _FROM_STATISTICS.split():
    setattr(Streamed, _name, _delegated(_name))
