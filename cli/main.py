"""The `kafa` command. Commands import their work when they run, so that `--help` is quick."""

import io
import logging
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from kafa import __version__
from kafa.configs.errors import BadInput
from kafa.configs.processes import collect_garbage_rarely

EXIT_BAD_INPUT = 2
COMMANDS = (
    "train",
    "train-hidden",
    "plot",
    "eval",
    "compare",
    "tournament",
    "exploit",
    "replay",
    "review",
    "advise",
    "bot",
    "export",
    "play",
    "bench",
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"kafa {__version__}")
        raise typer.Exit


@app.callback()
def kafa(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", is_eager=True, callback=_print_version),
    ] = False,
) -> None:
    """Train, benchmark, export and play Hearts bots."""


for _name in COMMANDS:
    app.command(_name)(import_module(f"kafa.cli.{_name.replace('-', '_')}").command)


class _Notices(logging.Handler):
    """Prints to the standard error of the moment, so that progress bars can make room."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input ends in one message and exit status 2."""
    collect_garbage_rarely()
    logger = logging.getLogger("kafa")
    logger.setLevel(logging.INFO)
    logger.handlers = [_Notices()]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A Windows pipe would use the code page, and a terminal may lack a name's letters.
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    try:
        app(arguments, prog_name="kafa")
    except BadInput as error:
        _fail(str(error))
    except BrokenPipeError:
        # The reader has gone, as under `| head`; keep Python's last flush from complaining.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except MemoryError:
        _fail("There is not enough memory. Try fewer tables, workers or deals at a time.")
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(EXIT_BAD_INPUT)
