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
    for table in (_envs_table(result), _sizes_table(result), _threads_table(result)):
        console.print(table)
    if result["openspiel"] is None:
        console.print('For ratios, install OpenSpiel: pip install ".[openspiel]"')
    console.print(f"Import and first hand: {result['first_hand_seconds']:.2f} s")
    if trainer := result.get("trainer"):
        console.print(
            f"Trainer: {trainer['decisions_per_second']:,.0f} decisions a second; "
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


def _sizes_table(result: dict[str, Any]) -> Table:
    table = _table("BatchEnv tables", "Steps/CPU-s", "× OpenSpiel", "ns/step", "Bytes/table")
    for row in result["batch_sizes"]:
        nanoseconds = 1e9 / row["steps_per_cpu_second"]
        table.add_row(*_rate_cells(row), f"{nanoseconds:,.0f}", f"{row['bytes_per_table']:,.0f}")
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
    ratio = "-" if row["ratio"] is None else f"{row['ratio']:.2f}"
    return f"{row['tables']:,}", f"{row['steps_per_cpu_second']:,.0f}", ratio
