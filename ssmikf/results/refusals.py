"""Inherited statsmodels members that would be silently wrong here, and so refuse."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

Class = TypeVar("Class", bound=type)
USE_STATESPACE = "the filter does not run along time here; model.to_statespace() gives a model in which it does"


class NotAvailable(NotImplementedError, AttributeError):
    """Also an AttributeError, so that `hasattr` and tab completion keep working."""


def refusing(why: str, *names: str) -> Callable[[Class], Class]:
    """Make the named members of a class raise, saying `why`."""

    def refusal(name: str) -> property:
        def refuse(self: Any, *value: Any) -> NoReturn:
            raise NotAvailable(f"{name} is not available: {why}")

        return property(refuse, refuse, doc=f"Not available: {why}.")

    def decorate(cls: Class) -> Class:
        for name in names:
            setattr(cls, name, refusal(name))
        return cls

    return decorate


def refusing_the_rest(parent: type, why: str) -> Callable[[Class], Class]:
    """Make every public member of `parent` that a class does not define raise."""
    return lambda cls: refusing(why, *(name for name in dir(parent) if name[0] != "_" and name not in vars(cls)))(cls)
