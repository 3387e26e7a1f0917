"""Draws a run's learning curve."""

import io
from collections.abc import Mapping, Sequence

import numpy as np


def draw_curve(rows: Sequence[Mapping[str, float]], yardstick: str) -> bytes:
    """A PNG of the validation margins in a run's metrics, with their 95% intervals."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4), dpi=100, layout="constrained")
    axes = figure.subplots()
    for name, label, marker in (
        ("margin_over_yardstick", f"over {yardstick} (1v3)", ""),
        ("margin_over_first_snapshot", "over the run's first snapshot (2v2)", "o"),
    ):
        rated = [row for row in rows if name in row]
        if rated:
            hands = np.array([row["hands"] / 1e6 for row in rated])
            margins = np.array([row[name] for row in rated])
            errors = np.array([row.get(f"{name}_error", 0) for row in rated])
            axes.plot(hands, margins, marker=marker, label=label.replace("$", r"\$"))
            axes.fill_between(hands, margins - errors, margins + errors, alpha=0.2)

    # The first seconds of random play would squash the rest of the curve.
    later = [row["margin_over_yardstick"] for row in rows[min(1, len(rows) - 1) :]]
    axes.set_ylim(bottom=min(0, *later) - 0.5)
    axes.set_xlim(left=0)
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set(xlabel="Hands played, in millions", ylabel="Margin, points a hand")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2)
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()
