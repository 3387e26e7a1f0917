"""Results in words and rounded figures, as the terminal and the HTML report both show them."""

import json
import math
from collections.abc import Callable, Sequence

from kafa.envs.cards import card_name, card_names
from kafa.eval.arena import SIDE_NAMES
from kafa.eval.results import (
    AgentResult,
    Comparison,
    Evaluation,
    Participant,
    Result,
    SeedComparison,
    Setup,
    Tournament,
    place_of,
)
from kafa.eval.statistics import MOST_SEEDS_TO_SETTLE, Estimate, deals_to_settle
from kafa.eval.tally import NEVER

_DIRECTIONS = {
    "left": "passing left",
    "right": "passing right",
    "across": "passing across",
    "hold": "with no pass",
}
_SOURCES = {
    "hearts": "from hearts",
    "queen": "from the queen",
    "moons": "from moons",
    "bonuses": "from bonuses",
    "faults": "from faults",
}
MOST_NAMED_COLUMNS = 8
"""A head-to-head grid of more agents numbers its columns."""
_MOST_OPEN_PLACES = 5
_MAIN_ROWS = ("Margin", "Matches won", "Penalty per hand", "Moons shot", "Takes the queen")


def points(estimate: Estimate, sign: str = "") -> str:
    """`6.64 ± 0.02`, or `+6.64 ± 0.02` with `sign="+"`."""
    digits = 3 if 0 < estimate.half_width < 0.01 else 2
    reach = f"{estimate.half_width:.{digits}f}" if math.isfinite(estimate.half_width) else "?"
    return f"{estimate.value:{sign}z.{digits}f} ± {reach}"


def percent(rate: Estimate) -> str:
    """`1.07% (0.98 to 1.16)`: a rate's interval is not symmetric."""
    digits = 1 if rate.value >= 0.1 else 2 if rate.high >= 0.001 or not rate.high else 4
    value, low, high = (f"{100 * share:.{digits}f}" for share in (rate.value, rate.low, rate.high))
    return f"{value}% ({low} to {high})"


def percentage_points(difference: Estimate) -> str:
    """`+1.20 ± 0.80 percentage points`, for a difference of rates."""
    scaled = Estimate(100 * difference.value, 100 * difference.low, 100 * difference.high)
    return f"{points(scaled, '+')} percentage points"


def milliseconds(time: float) -> str:
    """Two significant digits or more, and never an exponent."""
    return f"{time:,.{max(1 - math.floor(math.log10(time or 1)), 0)}f} ms"


def score_text(score: Estimate, setup: Setup) -> str:
    """What a tournament ranks by: a win rate if matches were played, and otherwise a margin."""
    return percent(score) if setup.is_match else points(score, "+")


def terms(result: Result) -> str:
    setup = result.setup
    is_short = setup.stopped is not None and setup.deals < setup.deals_asked
    finished = f"{setup.deals:,}" + f" of {setup.deals_asked:,}" * is_short
    unit = "match deal" if setup.is_match else "deal"
    seed = "the league's seed" if setup.is_league else f"seed {setup.seed}"
    return (
        f"{setup.rules.name} rules, {setup.seating} seating, {seed}: "
        f"{finished} {unit}{'' if finished == '1' else 's'}, {result.hands:,} hands"
    )


def verdict(pair: Evaluation | Comparison) -> str:
    """Who is better, or that the deals do not tell."""
    names, lead = [agent.name for agent in pair.agents], pair.lead
    if len(set(names)) < len(names):
        names = [f"{name} ({side})" for side, name in zip(SIDE_NAMES, names, strict=False)]
    a, b = names if len(names) == 2 else (names[0], "the others' mean")
    retired = [each.name for each in pair.agents if each.retired]
    if retired and len(names) > 2:
        return f"{' and '.join(retired)} kept failing, and the forfeits are in every margin."
    if len(retired) == 1:
        return f"{retired[0]} kept failing and was retired, so it is ranked last."
    is_alike = isinstance(pair, Comparison) and pair.played_alike
    alike = f"{a} and {b} played alike, card for card."
    if isinstance(pair, Comparison) and pair.negligible:
        size = f"{100 * pair.negligible:g}% in win rate"
        size = size if pair.setup.is_match else f"{pair.negligible:g} points a hand"
        subject = "any difference" if is_alike else f"the difference between {a} and {b}"
        opening = f"{alike} " * is_alike
        if pair.is_negligible:
            subject = subject[0].upper() + subject[1:]
            return f"{opening}{subject} is too small to matter: under {size}."
        if not lead.is_significant:
            return f"{opening}Undecided: {subject} may be none, or over {size}."
    if is_alike:
        return alike
    if lead.is_significant:
        if len(names) > 2 and lead.value < 0:
            if pair.setup.is_match:
                return f"{a} wins significantly fewer matches than {b}."
            return f"{a} is worse than {b} by {-lead.value:.2f} points a hand."
        winner, loser = (a, b) if lead.value > 0 else (b, a)
        if pair.setup.is_match:
            return f"{winner} wins significantly more matches than {loser}."
        return f"{winner} is better than {loser} by {abs(lead.value):.2f} points a hand."
    if isinstance(pair, SeedComparison) and pair.setup.deals > 1:
        return _unsettled_seeds(pair, a, b)
    return f"The difference between {a} and {b} is not significant{_to_settle(lead, pair.setup)}."


def _unsettled_seeds(result: SeedComparison, a: str, b: str) -> str:
    if any(each.is_trained and len(each.runs) == 1 for each in result.agents):
        return (
            f"One seed cannot tell an algorithm from its luck, so {a} and {b} cannot be compared. "
            "Train three seeds or more of each."
        )
    needed = f"not even {MOST_SEEDS_TO_SETTLE:,} seeds a side would settle it"
    if result.size_to_settle:
        seeds, deals = result.size_to_settle
        needed = f"about {seeds} seeds a side, on {deals:,} {result.setup.unit}, would settle it"
    return f"The difference between {a} and {b} is not significant: if it is real, {needed}."


def open_places(tournament: Tournament) -> list[str]:
    """A sentence for each place in the ranking that the deals do not settle."""
    sentences = [
        f"The lead of {ahead.agent.name} over {behind.agent.name} is not significant"
        f"{_to_settle(ahead.lead_over_next, tournament.setup)}."
        for ahead, behind in zip(tournament.ranking, tournament.ranking[1:], strict=False)
        if ahead.lead_over_next
        and not (ahead.lead_over_next.is_significant or behind.agent.retired)
    ]
    if len(sentences) > _MOST_OPEN_PLACES:
        sentences = [f"For {len(sentences)} agents, the lead over the next is not significant."]
    if any(each.is_tied and not each.agent.retired for each in tournament.ranking):
        sentences.append("A rank with = is shared by agents that these deals cannot tell apart.")
    return sentences


def _to_settle(difference: Estimate, setup: Setup) -> str:
    if needed := deals_to_settle(difference, setup.deals):
        return f": if it is real, about {needed:,} {setup.unit} would settle it"
    if setup.deals < 2:
        return f": an interval takes two {setup.unit} or more"
    if difference.value:
        return ": it is too small for any run to settle"
    return ": they came out exactly level"


def fault_notes(result: Result) -> list[tuple[str, str]]:
    """For each agent that failed: how often and how it first did, and that position as JSON."""
    agents: Sequence[Participant]
    if isinstance(result, Tournament):
        agents = [standing.agent for standing in result.ranking]
    else:
        agents = [*result.agents, *([result.opponent] if isinstance(result, Comparison) else [])]
    return [
        (
            f"{agent.name} had {agent.faults:,} fault{'s' * (agent.faults > 1)}"
            f"{' and was retired' * agent.retired}. The first, against {fault.opponent} in "
            f"{place_of(fault, result.setup.is_match)}, seating {fault.seating}: {fault.reason}",
            json.dumps(fault.position),
        )
        for agent in agents
        if (fault := agent.first_fault)
    ]


def _faults_text(agent: Participant) -> str:
    return f"{agent.faults:,}{', retired' * agent.retired}"


def rare_rates(setup: Setup) -> dict[str, str]:
    """The titles and fields of the rates of rare hands that these rules have."""
    moons = {"Moons shot": "moon_rate", "Moons conceded": "moon_conceded_rate"}
    sweeps = moons if setup.has_moon else {"Sweeps": "sweep_rate"}
    return sweeps | {"Near misses": "near_miss_rate"}


def diagnosis(agents: Sequence[AgentResult], setup: Setup, indent: str = "  ") -> list[list[str]]:
    """The table of each agent's figures, less the rows that these rules make empty."""
    rows = []

    def add(label: str, show: Callable[[Estimate], str], field: str, part: str = "") -> None:
        values = [getattr(agent, field) for agent in agents]
        missing = show(NEVER) if part == "faults" else ""
        found = [each.get(part) if part else each for each in values]
        cells = (show(each) if each else missing for each in found)
        rows.append([indent + label if part else label, *cells])

    if setup.is_match:
        add("Matches won", percent, "win_rate")
        add("Final total", points, "final_total")
    add("Penalty per hand", points, "penalty_per_hand")
    has_bonuses = bool(setup.rules.jack_points or setup.rules.no_tricks_points)
    has_faults = any("faults" in agent.penalty_by_source for agent in agents)
    for source, label in _SOURCES.items():
        if {"moons": setup.has_moon, "bonuses": has_bonuses, "faults": has_faults}.get(
            source, True
        ):
            add(label, points, "penalty_by_source", source)
    for direction in setup.rules.pass_directions if setup.rules.passing else ():
        if any(direction in agent.penalty_by_direction for agent in agents):
            add(_DIRECTIONS[direction], points, "penalty_by_direction", direction)
    for label, field in rare_rates(setup).items():
        add(label, percent, field)
    add("Takes the queen", percent, "queen_rate")
    add("Clean hands", percent, "clean_rate")
    if setup.keep_going:
        rows.append(["Faults", *map(_faults_text, agents)])
    return [*rows, ["Time per decision", *(milliseconds(each.ms_per_decision) for each in agents)]]


def side_labels(agents: Sequence[Participant]) -> list[str]:
    return [f"{side}: {agent.name}" for side, agent in zip(SIDE_NAMES, agents, strict=False)]


def evaluation_table(result: Evaluation, indent: str = "  ") -> list[list[str]]:
    """A row of headings, then a row for each figure."""
    margins = [["Margin", *(points(each, "+") for each in result.margins)]] * result.is_mixed
    headings = ["Per seat", *side_labels(result.agents)]
    return [headings, *margins, *diagnosis(result.agents, result.setup, indent)]


def comparison_table(result: Comparison) -> list[list[str]]:
    agents = result.agents
    rows = [
        [f"Against {result.field}", *side_labels(agents)],
        ["Margin", *(points(each.margin, "+") for each in agents)],
    ]
    if result.setup.is_match:
        rows.append(["Matches won", *(percent(each.win_rate or NEVER) for each in agents)])
    return [*rows, ["Time per decision", *(milliseconds(each.ms_per_decision) for each in agents)]]


def seed_table(result: SeedComparison) -> list[list[str]]:
    is_match = result.setup.is_match
    return [["Side", "Run", "Margin", *["Matches won"] * is_match]] + [
        [side, run.name, points(run.margin, "+"), *[percent(run.win_rate or NEVER)] * is_match]
        for side, agent in zip(SIDE_NAMES, result.agents, strict=False)
        for run in agent.runs
    ]


def divergence_caption(result: Comparison) -> str:
    return (
        f"They diverge in {result.parted_hands:,} of the {result.shared_hands:,} hands that they "
        f"begin alike.{' These swung the most, in points for A:' if result.partings else ''}"
    )


def divergence_table(result: Comparison) -> list[list[str]]:
    is_match = result.setup.is_match
    rows = [["Swing", "Match.hand" if is_match else "Deal", "Holding", "To", "A", "B"]]
    for each in result.partings:
        view, trick = each.view, card_names(card for _, card in each.view.trick)
        task = f"follow {trick}" if trick else "lead"
        rows.append(
            [
                f"{each.swing:+z.1f}",
                f"{each.deal}.{each.hand}" if is_match else str(each.deal),
                card_names(sorted(view.hand, key=lambda card: card_name(card)[-1])),
                f"pass {view.pass_direction}" if view.is_passing else task,
                *map(card_names, each.cards),
            ]
        )
    return rows


def conclusion(result: Evaluation | Comparison) -> list[str]:
    """The figures that decide, and last the verdict."""
    if isinstance(result, Evaluation):
        whose = "the others' mean" if result.is_mixed else "B's"
        rare = "moon" if result.setup.has_moon else "sweep"
        lines = [
            f"Hands with a {rare}: {percent(result.swept_hands)}",
            f"Margin: {points(result.margin, '+')} ({whose} penalty per hand minus A's)",
        ]
    else:
        over = ", over seeds and deals" if isinstance(result, SeedComparison) else ""
        lines = [f"Difference: {points(result.difference, '+')} (A's margin minus B's{over})"]
        if result.win_difference:
            lines.append(f"In matches won: {percentage_points(result.win_difference)}")
        if result.are_runs:
            lines.append("That is one seed a side, which cannot tell their algorithms apart.")
    return [*lines, verdict(result)]


def summary(result: Result) -> tuple[list[list[str]], list[str]]:
    """A short table with its headings, and a few lines to go with it."""
    lines = [f"{terms(result)}."]
    if stopped := result.setup.stopped:
        lines.append(f"Stopped early. {stopped.splitlines()[0]}")
    lines += (sentence.partition(". The first")[0] + "." for sentence, _ in fault_notes(result))
    if isinstance(result, Tournament):
        return [row[:4] for row in ranking_table(result)], lines + open_places(result)
    if isinstance(result, Evaluation):
        headings, *rows = evaluation_table(result)
        return [headings, *(row for row in rows if row[0] in _MAIN_ROWS)], lines + conclusion(
            result
        )[1:]
    rows = comparison_table(result)[:-1]
    if isinstance(result, SeedComparison):
        rows.append(
            ["Seeds", *(" ".join(f"{x:+.2f}" for x in each.seeds) for each in result.agents)]
        )
    return rows, lines + conclusion(result)


def summary_text(result: Result) -> str:
    rows, lines = summary(result)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join([*table, *lines])


def ranking_table(tournament: Tournament) -> list[list[str]]:
    """A row of headings, then a row for each agent."""
    setup = tournament.setup
    rare = "Moons shot" if setup.has_moon else "Sweeps"
    score = "Matches won" if setup.is_match else "Margin"
    headings = ["Rank", "Agent", score, "Penalty per hand", rare, "Time per decision"]
    return [headings + ["Faults"] * setup.keep_going] + [
        [
            f"{standing.rank}{'=' * standing.is_tied}",
            standing.agent.name,
            score_text(standing.score, setup),
            points(standing.agent.penalty_per_hand),
            percent(standing.agent.moon_rate if setup.has_moon else standing.agent.sweep_rate),
            milliseconds(standing.agent.ms_per_decision),
            *[_faults_text(standing.agent)] * setup.keep_going,
        ]
        for standing in tournament.ranking
    ]


def diagnosis_by_agent(agents: Sequence[AgentResult], setup: Setup) -> list[list[list[str]]]:
    """`diagnosis` with a row for each agent, in three tables that are narrow enough for a page."""
    rows = diagnosis(agents, setup, indent="")
    sources = [row for row in rows if row[0] in ("Penalty per hand", *_SOURCES.values())]
    directions = [row for row in rows if row[0] in _DIRECTIONS.values()]
    shown = ("Time per decision", "Faults", "Matches won")  # In the ranking.
    rates = [row for row in rows if row not in sources + directions and row[0] not in shown]
    names = ["Per seat", *(agent.name for agent in agents)]
    parts = filter(None, (sources, directions, rates))
    return [list(map(list, zip(names, *part, strict=True))) for part in parts]


def grid_caption(setup: Setup) -> str:
    measure = "Win rate, per seat, of" if setup.is_match else "Margin, in points a hand, of"
    against = "alone against three of" if setup.seating == "1v3" else "against"
    return f"{measure} the row's agent {against} the column's."
