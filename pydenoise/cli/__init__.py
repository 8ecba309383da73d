"""The command line. Each command's module loads, with torch, only once the arguments are read."""

import importlib
import logging
import signal
import sys
from collections.abc import Sequence

from pydenoise.cli.arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    args = parser().parse_args(arguments)
    if args.version:
        args.command = "version"
    elif args.command is None:
        parser().error("name a command, such as: pydenoise run noisy.tif -o clean.tif")
    logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # libpng warns of every interlacing
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # cleans up as Ctrl-C does
    try:
        module, _, function = args.command.partition(":")
        return (
            getattr(importlib.import_module(f"pydenoise.cli.{module}"), function or "main")(args)
            or 0
        )
    except KeyboardInterrupt:
        print("pydenoise: interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        print(f"pydenoise: {one_line(error)}", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)


def one_line(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"this needs {error.name}: pip install {error.name}"
    return " ".join(str(error).split()) or type(error).__name__
