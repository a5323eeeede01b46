"""A progress bar that appears only when a job runs long and someone is watching."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

DELAY = 2.0  # seconds


class _Watch:
    def __init__(self, label: str) -> None:
        self.label = label
        self.started = time.monotonic()
        self.steps = 0
        self.bar: Any = None


_current: ContextVar[_Watch | None] = ContextVar("watch", default=None)


@contextmanager
def watching(label: str) -> Iterator[None]:
    """Count the ticks made inside this block, unless an outer block already does."""
    if _current.get():
        yield
        return
    watch = _Watch(label)
    token = _current.set(watch)
    try:
        yield
    finally:
        _current.reset(token)
        if watch.bar is not None:
            watch.bar.close()


def tick() -> None:
    """Mark one step of work."""
    watch = _current.get()
    if watch is None:
        return
    watch.steps += 1
    if watch.bar is not None:
        watch.bar.update()
    elif time.monotonic() - watch.started >= DELAY and sys.stderr and not getattr(sys.stderr, "closed", False):
        from tqdm.auto import tqdm  # most jobs never pay for the import

        # None means "unless on a terminal", but any argument would override the environment.
        options = {} if "TQDM_DISABLE" in os.environ else {"disable": None}
        watch.bar = tqdm(desc=watch.label, initial=watch.steps, unit=" steps", leave=False, **options)
