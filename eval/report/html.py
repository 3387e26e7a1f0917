"""A tournament as one HTML page, with no script and nothing loaded from elsewhere."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from kafa.envs.cards import NUM_SEATS
from kafa.eval.report import figures
from kafa.eval.report.json_and_csv import repeat_command
from kafa.eval.report.plots import Mark, histograms, interval_plot, shorten
from kafa.eval.results import Setup, Tournament
from kafa.eval.tally import NEAR_MISS_CARDS

_DEEPEST_TINT = 45


def to_html(tournament: Tournament) -> str:
    """The page that `--report` writes."""
    setup = tournament.setup
    style = files("kafa.eval.report").joinpath("report.css").read_text("utf-8")
    stopped = (
        f'<p class="notice">Stopped early. {escape(setup.stopped)}</p>' if setup.stopped else ""
    )
    sections = {
        "Ranking": _ranking(tournament),
        "Head to head": _grid(tournament),
        "Penalty distributions": _distributions(tournament),
        "Moon rates" if setup.has_moon else "Sweeps": _rare_hands(tournament),
        "Where the points go": _diagnosis(tournament),
        "Repeating this run": _provenance(tournament),
    }
    body = "\n".join(f"<section><h2>{name}</h2>{html}</section>" for name, html in sections.items())
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Hearts tournament: {setup.rules.name}</title>
<style>{style}</style>
</head>
<body>
<h1>Hearts tournament</h1>
<p>{escape(figures.terms(tournament))}. Every pair played the same deals. Intervals are 95%.</p>
{stopped}
{body}
</body>
</html>
"""


def _level(setup: Setup) -> float:
    """The score of an agent that is as good as its opponents."""
    return 1 / NUM_SEATS if setup.is_match else 0.0


def _ranking(tournament: Tournament) -> str:
    setup = tournament.setup
    marks = [
        Mark(each.agent.name, each.score, figures.score_text(each.score, setup))
        for each in tournament.ranking
    ]
    caption = (
        "Each agent's share of matches won, per seat. An even field would give 25% each."
        if setup.is_match
        else "Each agent's margin: its opponents' penalty per hand minus its own."
    )
    headings, *rows = figures.ranking_table(tournament)
    return (
        _paragraphs([caption])
        + interval_plot("Ranking", marks, is_rate=setup.is_match, level=_level(setup))
        + _table(headings, (_cells(row, labels=2) for row in rows), labels=2)
        + _paragraphs(figures.open_places(tournament), "notice")
    )


def _grid(tournament: Tournament) -> str:
    setup, names = tournament.setup, [standing.agent.name for standing in tournament.ranking]
    level = _level(setup)
    scores = {(a, b): tournament.head_to_head(a, b) for a in names for b in names if a != b}
    widest = max(abs(score.value - level) for score in scores.values())

    def cell(name: str, opponent: str) -> str:
        if (score := scores.get((name, opponent))) is None:
            return '<td class="same"></td>'
        value, _, interval = figures.score_text(score, setup).partition(" ")
        tint = ""
        if not score.low <= level <= score.high:
            tone = "ahead" if score.value > level else "behind"
            depth = 8 + (_DEEPEST_TINT - 8) * abs(score.value - level) / widest
            tint = f' style="background: color-mix(in srgb, var(--{tone}) {depth:.0f}%, #0000)"'
        return f"<td{tint}>{value}<small>{interval}</small></td>"

    rows = (_cells([name]) + "".join(cell(name, other) for other in names) for name in names)
    caption = f"{figures.grid_caption(setup)} A cell without colour is not significant."
    return _paragraphs([caption]) + _table(["", *names], rows, kind="grid")


def _distributions(tournament: Tournament) -> str:
    counts = {each.agent.name: each.agent.score_counts for each in tournament.ranking}
    caption = "How often a seat ended a hand with each score. All plots have the same scales."
    return _paragraphs([caption]) + _panels(histograms(counts))


def _rare_hands(tournament: Tournament) -> str:
    rates = {"Sweeps": "sweep_rate"}
    caption = "A sweep takes all 14 penalty cards and pays for them."
    if tournament.setup.has_moon:
        rates = {"Moons shot": "moon_rate", "Moons conceded": "moon_conceded_rate"}
        caption = "A seat concedes a moon when any other seat shoots it."
    caption += f" A near miss takes {NEAR_MISS_CARDS} to 13 of the 14 penalty cards."
    plots = {}
    for title, field in (rates | {"Near misses": "near_miss_rate"}).items():
        found = {each.agent.name: getattr(each.agent, field) for each in tournament.ranking}
        marks = [Mark(name, rate, f"{rate.value:.2%}") for name, rate in found.items()]
        plots[title] = interval_plot(title, marks, is_rate=True)
    return _paragraphs([f"{caption} Rates are per seat and hand."]) + _panels(plots)


def _diagnosis(tournament: Tournament) -> str:
    agents = [standing.agent for standing in tournament.ranking]
    rows = (
        _cells(["\N{EM SPACE}" * row.is_detail + row.label, *row.cells])
        for row in figures.diagnosis(agents, tournament.setup)
    )
    return _table(["Per seat", *(agent.name for agent in agents)], rows)


def _provenance(tournament: Tournament) -> str:
    setup = tournament.setup
    facts = {
        "Command": repeat_command(tournament),
        "Rules": ", ".join(f"{name} = {str(value).lower()}" for name, value in setup.rules),
        "Versions": ", ".join(f"{name} {version}" for name, version in setup.versions.items()),
    }
    for agent in (standing.agent for standing in tournament.ranking):
        if agent.sha256:
            facts[f"SHA-256 of {agent.name}"] = agent.sha256
    items = (f"<dt>{escape(name)}</dt><dd>{escape(fact)}</dd>" for name, fact in facts.items())
    return f"<dl>{''.join(items)}</dl>"


def _paragraphs(sentences: Iterable[str], kind: str = "caption") -> str:
    return "".join(f'<p class="{kind}">{escape(sentence)}</p>' for sentence in sentences)


def _panels(plots: dict[str, str]) -> str:
    panels = (f"<div><h3>{escape(title)}</h3>{plot}</div>" for title, plot in plots.items())
    return f'<div class="panels">{"".join(panels)}</div>'


def _label(text: str, scope: str, kind: str = "label") -> str:
    return f'<th scope="{scope}" class="{kind}" title="{escape(text)}">{escape(shorten(text))}</th>'


def _cells(row: Sequence[str], labels: int = 1) -> str:
    return "".join(
        _label(text, "row") if place < labels else f"<td>{escape(text)}</td>"
        for place, text in enumerate(row)
    )


def _table(headings: Sequence[str], rows: Iterable[str], labels: int = 1, kind: str = "") -> str:
    head = "".join(
        _label(text, "col", "label" if place < labels else "figure")
        for place, text in enumerate(headings)
    )
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return (
        f'<div class="scroll" tabindex="0"><table class="{kind}">'
        f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"
    )
