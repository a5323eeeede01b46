"""How a model reads its data: codes, levels and rates. Later data are read the same way."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from .curves import Curve
from .time.periods import Periods
from .values.categories import Levels, find_levels, indicator_names, indicators, is_categorical, numbered
from .values.codes import Extent, screen
from .values.columns import Column, numeric
from .values.declared import matches

EVERY = ""  # the key of a setting for every column
RULES = "hold", "spread", "zero", "linear", "unknown"
AGGREGATES = "sum", "mean", "none"
_UNBOUNDED = Extent(-np.inf, np.inf, True)  # no value lies apart from it


@dataclass(frozen=True)
class Conventions:
    """The dicts are keyed by the names of the user's columns.

    Attributes
    ----------
    codes : dict of tuple of float
        Missing-value codes.
    trusted : tuple of str
        The columns that are said to have no other codes.
    between : dict of str
        One of RULES.
    aggregate : str or None
        One of AGGREGATES.
    levels : dict of tuple of str
        Of each categorical column.
    extents : dict of Extent
        Of the values that were fitted, against which later ones are screened for codes.
    periods : dict of Periods
        Of each input or regressor whose values stand for several steps.
    coded : dict of int
        How many values of the record, as it was first given, were codes.
    constants : tuple of str
        The effects by which the constants of earlier records differ from the last one's.
    curves : dict of Curve
        Of each input that does not act linearly.
    period : int or None
        The steps after which the inputs repeat, with the plant in its steady state.
    """

    codes: dict[str, tuple[float, ...]] = field(default_factory=dict)
    trusted: tuple[str, ...] = ()
    between: dict[str, str] = field(default_factory=dict)
    aggregate: str | None = None
    levels: dict[str, Levels] = field(default_factory=dict)
    extents: dict[str, Extent] = field(default_factory=dict)
    periods: dict[str, Periods] = field(default_factory=dict)
    coded: dict[str, int] = field(default_factory=dict)
    constants: tuple[str, ...] = ()
    curves: dict[str, Curve] = field(default_factory=dict)
    period: int | None = None

    @classmethod
    def parse(
        cls, missing: Any = None, between: Any = None, aggregate: Any = None, period: Any = None
    ) -> "Conventions":
        """Read the arguments of `FIR` that have these names."""
        listed = {name: np.ravel(np.array(each, object)).tolist() for name, each in _by_column(missing).items()}
        codes = {name: tuple(_code(code) for code in each if code != "none") for name, each in listed.items()}
        trusted = tuple(name for name, each in listed.items() if not each or "none" in each)
        rules = _by_column(between)
        for rule in rules.values():
            if not isinstance(rule, str) or rule not in RULES:
                raise ValueError(f"between must be one of {', '.join(map(repr, RULES))}, not {rule!r}")
        if aggregate is not None and (not isinstance(aggregate, str) or aggregate not in AGGREGATES):
            raise ValueError(f"aggregate must be one of {', '.join(map(repr, AGGREGATES))}, not {aggregate!r}")
        if period is not None and not (isinstance(period, Real) and 2 <= float(period) < np.inf and period % 1 == 0):
            raise ValueError(f"period must be a whole number of steps, and at least 2, not {period!r}")
        return cls(codes, trusted, rules, aggregate, period=None if period is None else int(float(period)))

    def settled(self, output: Column, inputs: list[Column], exog: list[Column]) -> "Conventions":
        """Check the settings against a first record's columns, as `split_columns` gives them, and find the levels."""
        names = [column.name for column in (*inputs, *exog)]
        refuse_unknown("missing", self.codes, [output.name, *names])
        refuse_unknown("between", self.between, names)
        between = {column.name: self.between[EVERY] for column in inputs if EVERY in self.between}
        between |= {name: rule for name, rule in self.between.items() if name != EVERY}
        settled = replace(self, between=between)
        for column in (*inputs, *exog):
            settled = settled.with_levels(column, False)
        for name, levels in settled.levels.items():
            if clash := set(indicator_names(name, levels)) & set(names):
                raise ValueError(f"a column is named {clash.pop()!r}, and so is a level of {name!r}; names must differ")
        return settled

    def with_levels(self, column: Column, lagged: bool) -> "Conventions":
        """Note the levels of a category that has none yet. A `lagged` column follows any rule for all inputs."""
        name = column.name
        if name in self.levels or not is_categorical(column):
            return self
        rule = self.between.get(name, self.between.get(EVERY) if lagged else None)
        if rule in ("spread", "linear"):
            raise ValueError(f"{name!r} is a category, so between its stamps it can only be 'hold' or 'zero'")
        levels = find_levels(column, self.codes_of(name), self.screens(name), rule == "zero")
        return replace(self, levels=self.levels | {name: levels})

    def codes_of(self, name: str) -> tuple[float, ...]:
        """Return a column's declared codes."""
        return self.codes.get(EVERY, ()) + self.codes.get(name, ())

    def screens(self, name: str) -> bool:
        """Return whether a column is searched for codes that were not declared."""
        return not {EVERY, name} & set(self.trusted) and name not in self.levels

    def screened(self, column: Column, answered: Callable[[float], bool]) -> Extent:
        """Refuse a column's undeclared codes, unless it is trusted, and return its extent."""
        if not self.screens(column.name):
            return _UNBOUNDED
        return screen(column, self.extents.get(column.name), answered)

    def trust(self, name: str) -> None:
        """Take whatever a fitted column holds from now on for data, but for its declared codes."""
        self.extents[name] = _UNBOUNDED

    def fills(self, name: str) -> bool:
        """Return whether a rule gives a column's values between its stamps."""
        return self.between.get(name, "unknown") != "unknown"

    def read(self, column: Column) -> Column:
        """Return a column of `split_columns` as floats or level numbers, with NaN for its codes."""
        codes = self.codes_of(column.name)
        if column.values.size == 0 and self.fills(column.name) and column.name in self.extents:
            return column._replace(values=np.empty(0))  # nothing was logged since the last data
        if column.name in self.levels:
            return numbered(column, self.levels[column.name], codes)
        column = numeric(column)
        if not codes:
            return column
        coded = np.logical_or.reduce([matches(column.values, code) for code in codes])
        return column._replace(values=np.where(coded, np.nan, column.values), blank=np.isnan(column.values))

    def read_output(self, column: Column) -> Column:
        """Do the same for the output, which is no category even if an input has its name."""
        return replace(self, levels={}, between={}).read(column)

    def expanded(self, column: Column) -> list[Column]:
        """Return the inputs or regressors that a column from `read` gives."""
        if curve := self.curves.get(column.name):
            return [column._replace(name=name, values=values) for name, values in curve.series(column.values).items()]
        return indicators(column, self.levels[column.name]) if column.name in self.levels else [column]

    @property
    def members(self) -> dict[str, list[str]]:
        """The inputs or regressors that each category or curve gives."""
        levels = {name: indicator_names(name, levels) for name, levels in self.levels.items()}
        return levels | {name: curve.names for name, curve in self.curves.items()}

    def sources(self, names: Iterable[str]) -> list[str]:
        """Return the user's columns behind some inputs or regressors."""
        source = {each: name for name, members in self.members.items() for each in members}
        return list(dict.fromkeys(source.get(name, name) for name in names))

    def notes(self, output: str) -> list[str]:
        """Return lines for a summary on how the data were read."""
        lines = [f"Each value of {output} is the {self.aggregate} over a period."] * (self.aggregate in ("sum", "mean"))
        lines += [f"Between the stamps of {name}: {rule}" for name, rule in self.between.items() if self.fills(name)]
        lines += [f"Reference level of {name}: {levels[0] or 'no event'}" for name, levels in self.levels.items()]
        lines += ["const is the last record's, and const[k] is record k's less that."] * bool(self.constants)
        lines += [f"Steady state: the inputs repeat every {self.period} steps."] * bool(self.period)
        lines += [curve.note(name) for name, curve in self.curves.items()]
        return lines + [f"Missing-value codes in {name}: {count:,}" for name, count in self.coded.items()]

    def by_level(self, setting: Any) -> Any:
        """Let a dict by input, such as `lags`, name a category for all of its levels."""
        if not isinstance(setting, Mapping):
            return setting
        named = {str(name): value for name, value in setting.items()}
        shared = {name: named.pop(name) for name in self.members if name in named}
        return {each: value for name, value in shared.items() for each in self.members[name]} | named


def refuse_unknown(what: str, keys: Iterable[str], names: list[str]) -> None:
    """Refuse a setting for a column that is not there."""
    if unknown := [key for key in keys if key not in (EVERY, *names)]:
        raise ValueError(f"{what} names {unknown[0]!r}, but the columns are {names}")


def for_output(missing: Any, name: str, outputs: list[str]) -> dict[str, Any]:
    """Return the `missing` argument for one of several `outputs`, or for a mix of them, which has no codes."""
    settings = _by_column(missing)
    own = {key: codes for key, codes in settings.items() if key == name or key not in outputs}
    return own if name in outputs else own | {name: "none"}


def trusting(missing: Any) -> dict[str, Any]:
    """Return the `missing` argument that has the same codes, and says that there are no others."""
    settings = _by_column(missing)
    return settings | {EVERY: [*np.ravel(np.array(settings.get(EVERY, []), object)), "none"]}


def _by_column(setting: Any) -> dict[str, Any]:
    if isinstance(setting, Mapping):
        return {str(name): value for name, value in setting.items()}
    return {} if setting is None else {EVERY: setting}


def _code(code: Any) -> float:
    try:
        if isinstance(code, Real | str) and not isinstance(code, bool) and np.isfinite(float(code)):
            return float(code)
    except ValueError:
        pass
    raise ValueError(f"missing must be a number, a list of numbers, 'none', or a dict of those by column, not {code!r}")
