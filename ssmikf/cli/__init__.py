"""The command `ssmikf`. Nothing heavy is imported until the arguments have been read."""

import os
import sys
import warnings
from collections.abc import Sequence

from .arguments import parse


def _say(kind: str, text: object) -> None:
    if sys.stderr:  # without one, print would write into the table on standard output
        print(f"ssmikf: {kind}: {' '.join(str(text).split())}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    arguments = parse(argv)
    try:
        from . import commands

        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *rest, **more: _say("warning", message)
            commands.run(arguments)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        named = isinstance(error, OSError) and error.filename
        plain = isinstance(error, ValueError | OSError | ImportError | NotImplementedError)
        _say("error", f"{error.filename}: {error.strerror}" if named else error if plain else repr(error))  # type: ignore[attr-defined]
        return 1
    return 0
