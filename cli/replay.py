"""`kafa replay`: check, score, show and convert recorded hands."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from kafa.cli.options import STANDARD_OUTPUT, JsonOption
from kafa.configs.errors import BadInput
from kafa.configs.files import atomic_file, check_outputs

Line = TypeVar("Line")


def command(
    file: Annotated[
        Path, typer.Argument(help="A record (JSON Lines or CSV), or OpenSpiel's action lines.")
    ],
    rules: Annotated[
        str | None,
        typer.Option(
            "--rules",
            help="A preset or a TOML file. By default a record's own, or classic for action lines.",
        ),
    ] = None,
    show: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Take only the Nth hand; show it trick by trick."),
    ] = None,
    to_openspiel: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the good hands as action lines.")
    ] = None,
    to_record: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the good hands as a kafa record.")
    ] = None,
    to_arrays: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npz", help="Write a row for each move of the good hands."),
    ] = None,
    json: JsonOption = None,
) -> None:
    """Check and score recorded hands."""
    from rich.console import Console

    from kafa.envs.rules import Rules
    from kafa.eval.records.arrays import move_arrays
    from kafa.eval.records.layouts import hand_lines
    from kafa.eval.records.replay import replay_lines
    from kafa.eval.records.replay_files import JsonResult, as_action_lines, as_record_lines
    from kafa.eval.records.replay_text import Summary, describe_fault, plural, trick_by_trick

    override = None if rules is None else Rules.load(rules)
    json_path = None if json is None or json == STANDARD_OUTPUT else Path(json)
    check_outputs([to_openspiel, to_record, to_arrays, json], [file, rules])
    lines = hand_lines(file) if show is None else _nth(hand_lines(file), show, file)
    summary, logger = Summary(), logging.getLogger("kafa")

    with ExitStack() as stack:
        copies = [
            (stack.enter_context(atomic_file(path)), convert)
            for path, convert in ((to_openspiel, as_action_lines), (to_record, as_record_lines))
            if path
        ]
        arrays = stack.enter_context(move_arrays(to_arrays, show or 1)) if to_arrays else None
        result = None
        if json is not None:
            sink = stack.enter_context(atomic_file(json_path)) if json_path else sys.stdout.buffer
            result = JsonResult(sink)
        status = Console(stderr=True).status("Replaying")
        if sys.stderr.isatty() and json != STANDARD_OUTPUT:
            stack.enter_context(status)
        for batch in replay_lines(lines, override):
            summary.add(batch)
            status.update(f"Replayed {summary.hands:,} hands")
            for hand in batch:
                if hand.fault:
                    logger.info("%s %s", file, describe_fault(hand.line, hand.fault))
            for copy, convert in copies:
                copy.write(convert(batch))
            if arrays:
                arrays.add(batch)
            if result:
                result.add(batch)
        if not summary.hands:
            raise BadInput(f"{file} holds no hands.")
        if result:
            result.finish(summary.hands - summary.bad, summary.bad)

    if json != STANDARD_OUTPUT:
        for line in summary.lines() if show is None else trick_by_trick(batch[0]):
            typer.echo(line)
    if summary.rescored:
        logger.warning(
            "These rules change the recorded scores of %s.", plural(summary.rescored, "hand")
        )
    if summary.bad:
        left_out = " Only the good hands were written." if copies or arrays else ""
        raise BadInput(f"{file} has {plural(summary.bad, 'bad hand')}.{left_out}")


def _nth(lines: Iterator[Line], wanted: int, file: Path) -> Iterator[Line]:
    count = 0
    for count, line in enumerate(lines, 1):
        if count == wanted:
            yield line
            return
    raise BadInput(f"There is no hand {wanted:,} in {file}: it has {count:,}.")
