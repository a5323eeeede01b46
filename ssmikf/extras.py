"""Dependencies that are installed only on request."""

import importlib
from types import ModuleType


def needs(module: str, extra: str) -> ModuleType:
    """Import a module, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"this needs {error.name}: pip install 'ssmikf[{extra}]'", name=error.name) from None
