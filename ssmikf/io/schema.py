"""What a format's table is made of. The table alone ties the names in a file to those in the code."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Entry:
    """How one tag of a file stands for an object.

    Attributes
    ----------
    make : callable
        Takes the fields by keyword. A format that is only read may name a function that converts them.
    fields : str
        The fields' names in the file, with spaces between.
    renamed : dict
        From a name in the file to the name in the code, or to None if the code has no such field any more.
    added : dict
        The value of each field of the code that the file lacks. One with a default of its own needs none.
    optional : str
        Those of `fields` that earlier files of the same format lack. `make` then goes without them.
    """

    make: Callable[..., Any]
    fields: str
    renamed: Mapping[str, str | None] = field(default_factory=dict)
    added: Mapping[str, Any] = field(default_factory=dict)
    optional: str = ""

    @property
    def names(self) -> dict[str, str]:
        """The code's name for each field of the file that it still uses."""
        return {saved: name for saved in self.fields.split() if (name := self.renamed.get(saved, saved))}

    def read(self, saved: Mapping[str, Any], /, *leading: Any, **more: Any) -> Any:
        """Make the object from a file's fields, and any other arguments."""
        if odd := {*saved, *self.optional.split()} ^ set(self.fields.split()):
            raise ValueError(f"the file is damaged: the fields {sorted(odd)} are missing or unknown")
        arguments = {name: saved[key] for key, name in self.names.items() if key in saved}
        return self.make(*leading, **copy.deepcopy(dict(self.added)), **arguments, **more)

    def written(self, held: Mapping[str, Any]) -> dict[str, Any]:
        """Return an object's fields under the file's names. None may be lost unnoticed."""
        if odd := (set(held) - set(self.added)) ^ set(self.names.values()):
            raise TypeError(f"the code and the format's table differ in {sorted(odd)}, beside {self.fields!r}")
        return {saved: held[name] for saved, name in self.names.items()}


class Schema(NamedTuple):
    """The table of one format.

    Attributes
    ----------
    objects : dict of Entry
        Dataclasses and named tuples, by tag.
    terms : dict of Entry
        The terms of an additive model, by kind. Their fields are their `options`.
    states : dict of Entry
        The dicts that `_state()` returns, by their "model".
    parts : dict of Entry
        The dicts with fixed keys inside a state, by the file's name for the field that holds them.
    """

    objects: Mapping[str, Entry]
    terms: Mapping[str, Entry]
    states: Mapping[str, Entry]
    parts: Mapping[str, Entry]
