"""Lags that are given as a length of time."""

import datetime
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .timeline import MONTHLY, Timeline

_MONTH = 2_629_746  # seconds, on average
_CALENDAR = re.compile(r"(\d+) ?(?:(?P<month>M[SE]?|months?)|(?P<quarter>Q[SE]?|quarters?)|Y[SE]?|years?)")


def in_steps(lags: Any, timeline: Timeline | None) -> Any:
    """Turn a duration, or each in a dict, into the last lag within it. Other settings pass through."""
    if isinstance(lags, Mapping):
        return {name: in_steps(each, timeline) for name, each in lags.items()}
    seconds = _seconds(lags)
    if seconds is None:
        return lags
    if timeline is None or (timeline.clock == "number" and timeline.interval()[1] != "s"):
        raise ValueError(f"lags={lags!r} is a duration, so the rows must be labelled by dates or durations")
    step = timeline.seconds() * (7 / 5 if timeline.clock == "business" else 1)
    # A month is no fixed number of days, and a step that was measured is not exact.
    rough = timeline.clock in (*MONTHLY, "period", "business") or len(timeline.readings) > 1
    return int(seconds / step + (0.1 if rough else 1e-6))


def _seconds(lags: Any) -> float | None:
    if isinstance(lags, str) and (match := _CALENDAR.fullmatch(lags)):
        return int(match[1]) * _MONTH * (1 if match["month"] else 3 if match["quarter"] else 12)
    if isinstance(lags, str) and not re.fullmatch(r"\d.*[A-Za-z].*|P\d.*|PT\d.*", lags):
        return None  # pandas would read a bare number as nanoseconds
    if not isinstance(lags, str | datetime.timedelta | np.timedelta64 | pd.offsets.Tick):
        return None
    try:
        duration = pd.Timedelta(re.sub(r"(?<=\d)d$", "D", lags) if isinstance(lags, str) else lags)
    except ValueError:
        return None
    return duration / pd.Timedelta(seconds=1) if duration >= pd.Timedelta(0) else None
