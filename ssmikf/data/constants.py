"""A constant for each of several records. The model's own is the last one's, and the others are differences from it."""

from dataclasses import replace

import numpy as np

from .record import Record, Track


def with_own_constants(records: list[Record]) -> list[Record]:
    """Give each record a constant, unless only the differences between records say anything about the inputs."""

    def steady(tracks: list[Track]) -> bool:
        return all(np.nanmin(track.values) == np.nanmax(track.values) for track in tracks)

    if len(records) < 2 or all(steady(list(record.inputs.values())) for record in records):
        return records
    for name in records[0].exog:
        if steady([record.exog[name] for record in records]):
            raise ValueError(
                f"exog column {name!r} is constant in each record, and each record has a constant of its own; "
                "drop the column, or pass shared_constant=True"
            )
    names = tuple(f"const[{k}]" for k in range(len(records) - 1))
    out = []
    for record, name in zip(records, [*names, ""]):
        means = {label: float(np.nanmean(track.values)) for label, track in record.inputs.items()}
        conventions = replace(record.conventions, constants=names)
        out.append(replace(record, constant=name, means=means, conventions=conventions))
    return out
