"""The result of `kafa bench` as tables for the terminal."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from kafa.eval.speed.measuring import USUAL_SIZE

Row = dict[str, Any]


def print_speed(result: dict[str, Any]) -> None:
    console, machine = Console(highlight=False, markup=False), result["machine"]
    console.print(
        f"{machine['processor']}, {machine['cores']} cores; Python {machine['python']}, "
        f"numba {machine['numba']}. Medians of {result['rounds']} rounds."
    )
    console.print(_envs_table(result))
    console.print(f"BatchEnv reaches {result['share_of_limit']:.0%} of the limit.")
    for table in (_search_table(result), _sizes_table(result), _threads_table(result)):
        console.print(table)
    if result["openspiel"] is None:
        console.print('For ratios, install OpenSpiel: pip install ".[openspiel]"')
    console.print(f"Import and first hand: {result['first_hand_seconds']:.2f} s")
    if trainer := result.get("trainer"):
        console.print(
            f"Trainer, {trainer['workers']:.0f} workers in {trainer['bits']:.0f}-bit floats: "
            f"{trainer['decisions_per_second']:,.0f} decisions a second; "
            f"{trainer['gflops']:.0f} GFLOP/s, {trainer['share_of_matmul']:.0%} of a plain "
            f"matrix product's {trainer['matmul_gflops']:.0f}"
        )


def _envs_table(result: dict[str, Any]) -> Table:
    *envs, limit = result["envs"]
    usual = [row for row in result["batch_sizes"] if row["tables"] <= USUAL_SIZE][-1]
    table = _table("Environment", "Tables", "Steps/CPU-s", "× OpenSpiel")
    table.columns[0].justify = "left"
    for row in filter(None, [result["openspiel"], *envs, usual, limit]):
        table.add_row(row["name"], *_rate_cells(row))
    return table


def _search_table(result: dict[str, Any]) -> Table:
    table = _table("For search", "Per CPU-s", "Against", "×")
    table.columns[0].justify = table.columns[2].justify = "left"
    for row in result["search"]:
        rate = f"{row['per_cpu_second']:,.0f} {row['unit']}"
        table.add_row(row["name"], rate, row["peer"] or "-", _ratio_cell(row))
    return table


def _sizes_table(result: dict[str, Any]) -> Table:
    table = _table("Tables", "Steps/CPU-s", "× OpenSpiel", "ns/step", "Bytes/table", "Bytes/game")
    table.caption = "BatchEnv; the last column is GameBatch's"
    for row in result["batch_sizes"]:
        figures = (1e9 / row["steps_per_cpu_second"], row["bytes_per_table"], row["bytes_per_game"])
        table.add_row(*_rate_cells(row), *(f"{figure:,.0f}" for figure in figures))
    return table


def _threads_table(result: dict[str, Any]) -> Table:
    table = _table("Threads", "Tables", "Steps/s (wall)", "× one thread")
    for row in result["threads"]:
        rate, speedup = f"{row['steps_per_second']:,.0f}", f"{row['speedup']:.2f}"
        table.add_row(str(row["threads"]), f"{row['tables']:,}", rate, speedup)
    return table


def _table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    for header in headers:
        table.add_column(header, justify="right")
    return table


def _rate_cells(row: Row) -> tuple[str, str, str]:
    return f"{row['tables']:,}", f"{row['steps_per_cpu_second']:,.0f}", _ratio_cell(row)


def _ratio_cell(row: Row) -> str:
    ratio = row["ratio"]
    return "-" if ratio is None else f"{ratio:,.{2 if ratio < 100 else 0}f}"
