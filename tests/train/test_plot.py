"""`kafa plot`, on runs whose metrics are written by hand."""

import csv
import json
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from helpers import DATA
from kafa.train import Recipe, plot_runs
from kafa.train.folder import RunFolder, new_row, write_rows


def write_run(path, margins, seconds=10, **fields):
    """It is evaluated every 100 hands, and that takes `seconds`."""
    folder = RunFolder(path)
    folder.write_recipe(Recipe.load(**fields))
    rows = [
        {"update": n, "hands": 100 * n, "seconds": seconds * n, "margin_over_yardstick": margin}
        | {"margin_over_yardstick_error": 0.5}
        for n, margin in enumerate(margins, start=1)
    ]
    write_rows(folder.metrics, list(map(new_row, rows)))


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_run("base/seed-0", [-4, 0, 2], seed=0)
    write_run("base/seed-1", [-2, 2, 3], seed=1, seconds=20)
    write_run("base/seed-2", [-3, 4, 7, 9], seed=2)
    write_run("=_$lone$", [-1, 1], entropy=0)


def table(curve):
    return [(point.hands, point.margin, point.low, point.high) for point in curve.points]


def test_seeds_give_their_mean_and_range_and_a_lone_run_its_interval():
    base, lone = plot_runs(["base", "=_$lone$"]).curves
    assert table(base) == [(100, -3, -4, -2), (200, 2, 0, 4), (300, 4, 2, 7)]
    assert table(lone) == [(100, -1, -1.5, -0.5), (200, 1, 0.5, 1.5)]


def test_against_time_runs_are_interpolated_and_never_extended():
    points = plot_runs("base", x="time").curves[0].points
    assert [(p.seconds, p.margins) for p in points] == [(20, [0, -2, 4]), (30, [2, 0, 7])]


def test_the_command_draws_and_gives_the_table_in_each_form(kafa):
    flags = ["--out", "curves.PNG", "--json", "curves.json", "--csv", "curves.csv"]
    status, out, _ = kafa("plot", "base", "=_$lone$", *flags)
    assert (status, "+4.00" in out) == (0, True)
    assert Path("curves.PNG").read_bytes().startswith(b"\x89PNG")

    result, stored = (
        json.loads(p.read_text()) for p in (Path("curves.json"), DATA / "plot-v1.json")
    )
    assert result | {"kafa_version": None} == stored | {"kafa_version": None}
    rows = list(csv.DictReader(Path("curves.csv").read_text().splitlines()))
    assert [row["name"] for row in rows] == ["base"] * 3 + ["'=_$lone$"] * 2
    assert (rows[2]["hands"], float(rows[2]["high"]), rows[2]["format_version"]) == ("300", 7, "1")


def test_the_picture_holds_every_point_and_band(monkeypatch):
    limits = []
    monkeypatch.setattr(Figure, "savefig", lambda f, *_, **__: limits.extend(f.axes[0].get_ylim()))
    plot_runs("base", "curves.png")
    assert limits[0] < -4 < 7 < limits[1]


def test_a_stored_run_plots():
    assert table(plot_runs(DATA / "run-v1").curves[0])[0][:2] == (8, -10.25)


@pytest.mark.parametrize(
    ("other", "arguments", "cause"),
    [
        (
            {"rules": "spot"},
            ["base", "other"],
            "seed-0 and other were trained under different rules",
        ),
        ({"rules": {"tie_break": True}}, ["base", "other"], "differ in tie_break"),
        ({"yardstick": "duck"}, ["base", "other"], "different yardsticks, heuristic and duck"),
        ({"clip": 0.3}, ["."], "not seeds of one recipe"),
        ({"margins": []}, ["other"], "other has no margin"),
        ({"margins": ["high"]}, ["other"], "metrics of other are damaged"),
        ({}, ["missing"], "no folder at missing"),
        ({}, ["base", "--x", "hnads"], "Did you mean 'hands'?"),
        ({}, ["base", "--out", "curves.doc"], "Unknown picture format"),
        ({}, ["base", "--csv", "base/seed-1/metrics.jsonl"], "another use"),
    ],
)
def test_what_cannot_be_plotted_is_named_and_nothing_is_written(
    kafa, files_in, other, arguments, cause
):
    write_run("other", **{"margins": [1, 2]} | other)
    before = files_in(".")
    status, _, error = kafa("plot", "--out", "curves.png", *arguments)
    assert (status, files_in(".")) == (2, before)
    assert cause in error
