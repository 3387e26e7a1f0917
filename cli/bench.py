"""`kafa bench`."""

from typing import Annotated

import typer

from kafa.cli.options import STANDARD_OUTPUT, JsonOption, SeedOption, write_json
from kafa.configs.counts import usable_cores
from kafa.configs.files import check_outputs

TRAINER_SECONDS = 10.0


def command(
    rounds: Annotated[int, typer.Option(help="Each figure is the median of so many.")] = 7,
    seconds: Annotated[float, typer.Option(help="Time for one subject in one round.")] = 0.2,
    max_tables: Annotated[int, typer.Option(help="The largest batch.")] = 100_000,
    threads: Annotated[
        int | None, typer.Option(help="The most threads to try. [default: every core]")
    ] = None,
    trainer: Annotated[bool, typer.Option(help="Time the trainer too.")] = True,
    cold: Annotated[bool, typer.Option(help="Time a first run too, with no kernels.")] = False,
    seed: SeedOption = 0,
    json: JsonOption = None,
) -> None:
    """Measure speed, beside OpenSpiel if it is installed."""
    from kafa.eval.speed.measuring import measure_short_eval, measure_speed, print_speed

    check_outputs([json])
    result = measure_speed(
        rounds=rounds, seconds=seconds, max_tables=max_tables, threads=threads, seed=seed
    )
    result["cold_eval"] = measure_short_eval(is_cold=True) if cold else None
    result["trainer"] = None
    if trainer:
        from kafa.train.throughput import measure_throughput

        result["trainer"] = measure_throughput(TRAINER_SECONDS, threads or usable_cores())
    if json != STANDARD_OUTPUT:
        print_speed(result)
    write_json(result, json)
