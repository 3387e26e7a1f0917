"""`kafa plot`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from kafa.cli.options import STANDARD_OUTPUT, JsonOption, write_json
from kafa.configs.errors import BadInput
from kafa.configs.files import check_outputs, write_atomically


def command(
    runs: Annotated[list[str], typer.Argument(help="Runs, or folders that --seeds wrote.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the curves: a .png, .svg or .pdf.")
    ] = None,
    x: Annotated[str, Option("--x", help="Plot against hands or time.")] = "hands",
    json: JsonOption = None,
    csv: Annotated[
        str | None, Option(metavar="FILE", help="Write the table as CSV; - prints only that.")
    ] = None,
) -> None:
    """Compare learning curves: a line for each run, or a line and a band for its seeds."""
    from kafa.eval.report.console import plain_console, print_table, printable
    from kafa.train.plot import plot_runs, run_folders

    if json == csv == STANDARD_OUTPUT:
        raise BadInput("Only one of --json and --csv can be printed.")
    check_outputs([out, json, csv], run_folders(runs))
    result = plot_runs(runs, out, x=x)
    write_json(result.to_json(), json)
    if csv == STANDARD_OUTPUT:
        typer.echo(result.to_csv(), nl=False)
    elif csv is not None:
        write_atomically(csv, result.to_csv())
    if STANDARD_OUTPUT in (json, csv):
        return

    console = plain_console()
    console.print(printable(f"Margin over {result.yardstick}, in points a hand, 1v3."))
    rows = [
        [curve.name, str(len(curve.runs)), f"{point.hands:,}", f"{point.seconds:,.0f}"]
        + ["" if m is None else f"{m:+.2f}" for m in (point.margin, point.low, point.high)]
        for curve in result.curves
        for point in curve.points
    ]
    print_table(console, ["Curve", "Runs", "Hands", "Seconds", "Margin", "Low", "High"], rows)
    console.print("Low and high span the seeds, or else a lone run's 95% interval.")
    console.print(printable(f"Picture: {out}") if out else "To draw it, add --out curves.png.")
