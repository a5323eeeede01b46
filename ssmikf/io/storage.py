"""A model's state to a file and back, through the table of the file's format.

Nothing in a file is code. An object is a tag from the table, with the fields that the table lists.
"""

import dataclasses
import json
import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from .. import kernels
from ..kalman.compiled import Array
from ..kernels import Kernel, RankOne, Sum
from ..kernels.pooled import Pooled
from ..terms.term import Term
from . import container, format1, format2
from .schema import Entry, Schema
from .values import Decoder, Encoder

FORMAT = 2
SCHEMAS = {1: format1.SCHEMA, 2: format2.SCHEMA}


def write(path: str | os.PathLike, state: Mapping[str, Any]) -> None:
    """Save what a `_state()` returned, in the newest format."""
    writer = _Writer(SCHEMAS[FORMAT])
    document = json.dumps(writer(writer.state(state), ""), allow_nan=False)
    container.write(path, container.Contents(FORMAT, document.encode(), writer.arrays))


def read(path: str | os.PathLike, own_kernels: Mapping[str, Kernel]) -> dict[str, Any]:
    """Return the state in a file of any format, under the names that the code has now."""
    contents = container.read(path, FORMAT)
    reader = _Reader(SCHEMAS[contents.version], contents.arrays, own_kernels)
    return reader.state(reader(json.loads(contents.document)))


def field_names(kind: Any) -> list[str]:
    """Return the fields of a dataclass or a named tuple."""
    return [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else list(kind._fields)


class _Writer(Encoder):
    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.schema = schema
        self.tags = {entry.make: tag for tag, entry in (*schema.objects.items(), *schema.terms.items())}

    def state(self, state: Mapping[str, Any], entry: Entry | None = None) -> dict[str, Any]:
        saved = (entry or self.schema.states[state["model"]]).written(state)
        for name, value in saved.items():
            if name == "channels":
                saved[name] = {channel: self.state(each) for channel, each in value.items()}
            elif name in self.schema.parts and value:
                saved[name] = self.state(value, self.schema.parts[name])
        return saved

    def _split(self, value: Any, name: str) -> tuple[str, dict[str, Any]]:
        kind = type(value)
        tag = self.tags.get(kind)
        if tag and isinstance(value, Term):
            options = self.schema.terms[tag].written(value.options)
            return "term", self._each(
                kind=tag, name=value.name, column=value.column, data=value.data, options=options, delay=value.delay
            )
        if tag:
            held = {field: getattr(value, field) for field in field_names(kind)}
            return tag, self._each(**self.schema.objects[tag].written(held))
        if isinstance(value, Pooled):
            fields = "kernel", "label", "members", "places", "sds", "values"
            return "pooled", self._each(**{field: getattr(value, field) for field in fields})
        if isinstance(value, Sum):
            return "sum", self._each(parts=value.parts)
        if isinstance(value, kernels.SSMi) and value.output is not None:
            return "row", self._each(whole=value.whole, output=value.output)
        if kind is RankOne:
            return "rank_one", self._each(response=value.response)
        if isinstance(value, Kernel):
            own = kind.__module__.rpartition(".")[0] != kernels.__name__ or isinstance(value, kernels.SSMi)
            return "kernel", self._each(
                name=value.name, values=value.values, own=own, order=getattr(value, "order", None)
            )
        return super()._split(value, name)


class _Reader(Decoder):
    def __init__(self, schema: Schema, variables: Mapping[str, Array], own_kernels: Mapping[str, Kernel]) -> None:
        super().__init__(variables)
        self.schema = schema
        self.own_kernels = own_kernels
        self.readers |= {
            "sum": lambda parts: Sum(*parts),
            "rank_one": RankOne,
            "pooled": lambda values, **fields: Pooled(**fields).fixed(**values),
            "row": lambda whole, output: whole.row(output),
            "kernel": self._kernel,
            "term": self._term,
        }
        self.readers |= {tag: partial(self._object, entry) for tag, entry in schema.objects.items()}

    def state(self, saved: dict[str, Any], entry: Entry | None = None) -> dict[str, Any]:
        for name, value in saved.items():
            if name == "channels":
                saved[name] = {channel: self.state(each) for channel, each in value.items()}
            elif name in self.schema.parts and value:
                saved[name] = self.state(value, self.schema.parts[name])
        return (entry or self.schema.states[saved["model"]]).read(saved)

    def _object(self, entry: Entry, /, **saved: Any) -> Any:
        return entry.read(saved)

    def _kernel(self, name: str, values: dict[str, float], own: bool, order: int | None) -> Kernel:
        if not own:
            return (kernels.CATALOGUE[name]() if order is None else kernels.SS(order)).fixed(**values)
        if name not in self.own_kernels:
            raise ValueError(f"the model has your own kernel {name!r}, and a file holds no code; pass it in kernels=")
        return self.own_kernels[name].fixed(**values)

    def _term(self, kind: str, name: str, column: str | None, data: Any, options: dict, delay: int) -> Term:
        term = self.schema.terms[kind].read(options, *[data] * (column is not None), name=name)
        term.column = column
        term.delay = delay
        return term
