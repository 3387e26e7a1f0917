"""`kafa replay`: check, score, show and convert recorded hands."""

import logging
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from kafa.cli.options import STANDARD_OUTPUT, JsonOption
from kafa.configs.errors import BadInput
from kafa.configs.files import atomic_file, check_outputs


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
        Path | None,
        typer.Option(
            metavar="FILE", help="Write the good hands as a record; CSV if FILE ends in .csv."
        ),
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
    from kafa.eval.records.convert import JsonResult, as_action_lines, as_record_lines, move_arrays
    from kafa.eval.records.layouts import hand_lines
    from kafa.eval.records.replay import replay_lines, replay_nth
    from kafa.eval.records.replay_text import Summary, describe_fault, plural, trick_by_trick
    from kafa.eval.records.writing import record_file

    override = None if rules is None else Rules.load(rules)
    json_path = None if json is None or json == STANDARD_OUTPUT else Path(json)
    check_outputs([to_openspiel, to_record, to_arrays, json], [file, rules])
    batches = (
        [[replay_nth(file, show, override)]] if show else replay_lines(hand_lines(file), override)
    )
    summary, logger = Summary(), logging.getLogger("kafa")

    with ExitStack() as stack:
        actions = stack.enter_context(atomic_file(to_openspiel)) if to_openspiel else None
        record = stack.enter_context(record_file(to_record)) if to_record else None
        arrays = stack.enter_context(move_arrays(to_arrays, show or 1)) if to_arrays else None
        result = None
        if json is not None:
            sink = stack.enter_context(atomic_file(json_path)) if json_path else sys.stdout.buffer
            result = JsonResult(sink)
        status = Console(stderr=True).status("Replaying")
        if sys.stderr.isatty() and json != STANDARD_OUTPUT:
            stack.enter_context(status)
        for batch in batches:
            summary.add(batch)
            status.update(f"Replayed {summary.hands:,} hands")
            for hand in batch:
                if hand.fault:
                    logger.info("%s %s", file, describe_fault(hand.line, hand.fault))
            if actions:
                actions.write(as_action_lines(batch))
            if record:
                record.write(as_record_lines(batch))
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
        left_out = " Only the good hands were written." if actions or record or arrays else ""
        raise BadInput(f"{file} has {plural(summary.bad, 'bad hand')}.{left_out}")
