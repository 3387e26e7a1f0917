"""Results as text, JSON, CSV and HTML."""

import csv
import io
import json
import re
import shlex
from html.parser import HTMLParser
from pathlib import Path

import pytest

from helpers import DATA
from kafa.agents import load_agent
from kafa.envs import Rules
from kafa.eval import compare, evaluate, run_tournament, to_csv, to_html, to_json
from kafa.eval.arena import SEATINGS

FIELD = ["random", "heuristic", "duck"]


def assert_holds(found, stored, unchecked=()):
    """Every stored field is still there with its value, times and versions aside."""
    if isinstance(stored, dict):
        assert stored.keys() <= found.keys()
        for key in stored.keys() - {"ms_per_decision", "versions"}:
            if not key.endswith(unchecked):
                assert_holds(found[key], stored[key], unchecked)
    elif isinstance(stored, list):
        for pair in zip(found, stored, strict=True):
            assert_holds(*pair, unchecked)
    else:
        assert found == pytest.approx(stored)


# These two were stored with intervals that are too narrow for so few deals.
OVERSURE = ("_ci95", "significant", "deals_to_settle", "verdict")


@pytest.mark.parametrize(
    ("kind", "unchecked"), [("eval", OVERSURE), ("tournament", OVERSURE), ("compare", ())]
)
def test_a_stored_result_is_repeated_by_its_own_command(kafa, kind, unchecked):
    stored = json.loads((DATA / f"{kind}-result-v1.json").read_text())
    status, printed, _ = kafa(*shlex.split(stored["command"])[1:], "--json", "-")
    assert status == 0
    assert_holds(json.loads(printed), stored, unchecked)


def test_a_stored_csv_keeps_its_columns():
    with (DATA / "eval-result-v1.csv").open() as file:
        stored = list(csv.DictReader(file))
    found = list(csv.DictReader(io.StringIO(to_csv(evaluate("duck", "random", deals=20)))))
    assert list(found[0]) == list(stored[0])
    assert [row["margin"] for row in found] == [row["margin"] for row in stored]


def test_the_json_holds_the_public_fields(kafa):
    result = json.loads(kafa("eval", "duck", "--vs", "random", "--matches", 5, "--json", "-")[1])
    assert {"rules", "seed", "deals", "hands", "margin", "margin_ci95"} <= result.keys()
    a, b = result["agents"]
    assert (a["name"], b["name"]) == ("duck", "random")
    assert result["margin"] == pytest.approx(b["penalty_per_hand"] - a["penalty_per_hand"])
    assert a["win_rate"] + 3 * b["win_rate"] == pytest.approx(1)
    assert a["ms_per_decision"] > 0
    for value, interval in [
        ("penalty_per_hand", "penalty_ci95"),
        ("moon_rate", "moon_rate_ci95"),
        ("win_rate", "win_rate_ci95"),
    ]:
        assert a[interval][0] <= a[value] <= a[interval][1]


def test_a_single_deal_has_open_intervals(kafa, tmp_path):
    status, printed, _ = kafa("eval", "duck", "--deals", 1, "--json", tmp_path / "new" / "r.json")
    assert status == 0
    assert "an interval takes two deals" in printed
    assert json.loads((tmp_path / "new" / "r.json").read_text())["margin_ci95"] == [None, None]


def test_the_verdict_is_plain(kafa):
    assert "duck is better than random by" in kafa("eval", "random", "--vs", "duck")[1]
    printed = kafa("eval", "random", "--vs", "random")[1]
    assert "is not significant: if it is real, about" in printed


def test_spot_hearts_reports_sweeps_and_no_moons(kafa):
    printed = kafa("eval", "shooter", "--rules", "spot")[1]
    assert "Sweeps" in printed
    assert "moon" not in printed.lower()


@pytest.mark.parametrize("length", [["--deals", 10], ["--matches", 2, "--rules", "spot"]])
@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_recorded_hands_replay(kafa, tmp_path, length, suffix):
    record = tmp_path / f"hands.{suffix}"
    result = json.loads(kafa("eval", "random", *length, "--record", record, "--json", "-")[1])
    status, printed, _ = kafa("replay", record, "--json", "-")
    assert status == 0
    assert len(json.loads(printed)["hands"]) == result["hands"]
    assert record.read_text("utf-8-sig").startswith("{") == (suffix == "jsonl")


@pytest.mark.parametrize("seating", SEATINGS)
@pytest.mark.parametrize("length", [{"deals": 1000}, {"deals": 77}, {"matches": 7}], ids=str)
def test_rounding_error_is_no_difference(length, seating):
    options = length | {"seating": seating}
    comparison = to_json(compare("duck", "duck", "random", **options))
    assert comparison["verdict"] == "duck (A) and duck (B) played alike, card for card."
    assert (comparison["difference"], comparison.get("win_difference", 0)) == (0, 0)
    pair = to_json(evaluate("duck", "duck", **options))
    assert (pair["margin"], pair.get("win_margin", 0)) == (0, 0)
    assert comparison["deals_to_settle"] is pair["deals_to_settle"] is None
    twins = run_tournament(["a=duck", "b=duck", "heuristic"], **options)
    a, b = (each for each in twins.ranking if each.agent.name != "heuristic")
    assert (a.lead_over_next.value, a.rank, a.is_tied) == (0, b.rank, True)
    assert "of a over b is not significant: they came out exactly level" in to_html(twins)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--json", "."], "Cannot write ."),
        (["--csv", "rules.toml/result.csv"], "Cannot write rules.toml/result.csv"),
        (["--json", "out", "--record", "./out"], "another use"),
        (["--rules", "rules.toml", "--record", "rules.toml"], "another use"),
    ],
)
def test_outputs_are_checked_before_the_run(kafa, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    Path("rules.toml").touch()
    status, _, error = kafa("eval", "duck", "--deals", 10**9, *options)
    assert status == 2
    assert message in error


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_the_command_writes_a_self_contained_report_json_and_csv(kafa, tmp_path):
    html, table, result = (tmp_path / f"result.{kind}" for kind in ("html", "csv", "json"))
    status, printed, _ = kafa(
        "tournament", *FIELD, "--deals", 200, "--report", html, "--csv", table, "--json", result
    )
    assert status == 0
    best = json.loads(result.read_text())["ranking"][0]
    rows = list(csv.DictReader(io.StringIO(table.read_text())))
    assert (len(rows), float(rows[0]["margin"])) == (3 + 2 * 3, best["margin"])
    page = Page(html.read_text("utf-8"))
    assert f"{best['margin']:+.2f}" in printed
    assert f"{best['margin']:+.2f}" in page.text
    assert page.tags.count("svg") == 1 + 3 + 3
    assert page.links == ["data:,"]


@pytest.mark.parametrize(
    "options",
    [{"deals": 1}, {"matches": 2}, {"deals": 8, "rules": "spot"}, {"rules": Rules(passing=False)}],
)
def test_names_stay_text_in_every_output(options):
    names = ['<script>"x"</script>', "=1+1"]
    tournament = run_tournament(dict.fromkeys(names, load_agent("duck")), **options)
    page = Page(to_html(tournament))
    assert "script" not in page.tags
    assert names[0] in page.text
    assert "not significant" in page.text
    rows = csv.DictReader(io.StringIO(to_csv(tournament)))
    assert {row["agent"] for row in rows} == {names[0], "'=1+1"}
    assert json.dumps(to_json(tournament), allow_nan=False)


@pytest.mark.parametrize("seating", ["2v2", "all"])
def test_a_cell_of_the_grid_is_significant_exactly_when_its_mirror_is(seating):
    verdicts = set()
    for seed in range(12):
        rules = Rules(match_points=30)
        pair = run_tournament(FIELD[1:], rules, matches=12, seed=seed, seating=seating)
        cell, mirror = (
            pair.head_to_head("heuristic", "duck"),
            pair.head_to_head("duck", "heuristic"),
        )
        assert (cell.low, cell.high) == pytest.approx((0.5 - mirror.high, 0.5 - mirror.low))
        verdicts.add(is_significant := pair.pairs[0].lead.is_significant)
        assert to_html(pair).count('style="--depth') == 2 * is_significant
    assert verdicts == {True, False}


def test_the_column_that_stays_in_view_holds_the_names():
    html = to_html(run_tournament(FIELD, deals=4))
    assert re.search(r"th\.name \{ position: sticky", html)
    ranking = html[html.index("<tbody>") : html.index("</tbody>")]
    assert sorted(re.findall(r'class="name" title="(\w+)"', ranking)) == sorted(FIELD)


def test_a_bots_name_and_error_stay_text():
    class Rude:
        def act(self, view):
            raise ValueError('<script>"x"</script>,\n=1+1')

    tournament = run_tournament({"<b>=": Rude(), "@me": "duck"}, deals=2, keep_going=True)
    page = Page(to_html(tournament))
    assert not {"script", "b"} & set(page.tags)
    assert "<b>= had 20 faults and was retired" in page.text
    assert '<script>"x"</script>' in page.text
    first, last, *_ = csv.DictReader(io.StringIO(to_csv(tournament), newline=""))
    assert (first["agent"], last["agent"], last["retired"]) == ("'@me", "<b>=", "True")
    assert '<script>"x"</script>,\n=1+1' in last["first_fault"]


@pytest.mark.parametrize(
    "run",
    [
        lambda name: evaluate(name, "random", deals=20),
        lambda name: evaluate("random", [name, "duck", "duck"], Rules(match_points=30), matches=2),
        lambda name: compare(name, "random", deals=20),
        lambda name: compare("random", name, rules="spot", matches=1, positions=0),
        lambda name: run_tournament([name, "random"], deals=20),
    ],
    ids=["eval", "mixed", "compare", "compare matches", "tournament"],
)
def test_a_result_shows_itself_briefly_and_as_a_page_where_names_stay_text(run):
    result = run("<i>&=duck")
    assert "<i>&" in repr(result)
    assert len(repr(result)) < 900
    for html in (result._repr_html_(), to_html(result)):
        assert ("<table" in html, "&lt;i&gt;&amp;" in html, "<i>" in html) == (True, True, False)
    assert "<style" not in result._repr_html_()


@pytest.mark.parametrize("command", ["eval duck --vs random", "compare duck random"])
def test_the_report_has_the_verdict_and_the_command(kafa, tmp_path, command):
    report = tmp_path / "report.html"
    result = json.loads(kafa(*command.split(), "--deals", 20, "--report", report, "--json", "-")[1])
    assert result["verdict"] in report.read_text("utf-8")
    assert result["command"] in report.read_text("utf-8")
