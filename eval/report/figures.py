"""Results in words and rounded figures, as the terminal and the HTML report both show them."""

import math
from collections.abc import Callable, Sequence

from kafa.eval.comparison.results import Comparison
from kafa.eval.results import AgentResult, Evaluation, Setup, Tournament
from kafa.eval.statistics import Estimate, deals_to_settle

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
}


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


def terms(result: Evaluation | Tournament | Comparison) -> str:
    setup = result.setup
    finished = f"{setup.deals:,}" + (f" of {setup.deals_asked:,}" if setup.stopped else "")
    unit = "match deal" if setup.is_match else "deal"
    return (
        f"{setup.rules.name} rules, {setup.seating} seating, seed {setup.seed}: "
        f"{finished} {unit}{'' if finished == '1' else 's'}, {result.hands:,} hands"
    )


def verdict(pair: Evaluation | Comparison) -> str:
    """Who is better, or that the deals do not tell."""
    a, b = (agent.name for agent in pair.agents)
    if a == b:
        a, b = f"{a} (A)", f"{b} (B)"
    lead = pair.lead
    if isinstance(pair, Comparison) and pair.negligible:
        size = f"{100 * pair.negligible:g}% in win rate"
        size = size if pair.setup.is_match else f"{pair.negligible:g} points a hand"
        if pair.is_negligible:
            return f"The difference between {a} and {b} is too small to matter: under {size}."
        if not lead.is_significant:
            return f"Undecided: the difference between {a} and {b} may be none, or over {size}."
    if lead.is_significant:
        winner, loser = (a, b) if lead.value > 0 else (b, a)
        if pair.setup.is_match:
            return f"{winner} wins significantly more matches than {loser}."
        return f"{winner} is better than {loser} by {abs(lead.value):.2f} points a hand."
    return f"The difference between {a} and {b} is not significant{_to_settle(lead, pair.setup)}."


def open_places(tournament: Tournament) -> list[str]:
    """A sentence for each place in the ranking that the deals do not settle."""
    return [
        f"The lead of {ahead.agent.name} over {behind.agent.name} is not significant"
        f"{_to_settle(ahead.lead_over_next, tournament.setup)}."
        for ahead, behind in zip(tournament.ranking, tournament.ranking[1:], strict=False)
        if ahead.lead_over_next and not ahead.lead_over_next.is_significant
    ]


def _to_settle(difference: Estimate, setup: Setup) -> str:
    if needed := deals_to_settle(difference, setup.deals):
        return f": if it is real, about {needed:,} {setup.unit} would settle it"
    if setup.deals < 2:
        return f": an interval takes two {setup.unit} or more"
    return ": they came out exactly level"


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
        cells = (show(each[part] if part else each) for each in values)
        rows.append([indent + label if part else label, *cells])

    if setup.is_match:
        add("Matches won", percent, "win_rate")
        add("Final total", points, "final_total")
    add("Penalty per hand", points, "penalty_per_hand")
    has_bonuses = bool(setup.rules.jack_points or setup.rules.no_tricks_points)
    for source, label in _SOURCES.items():
        if {"moons": setup.has_moon, "bonuses": has_bonuses}.get(source, True):
            add(label, points, "penalty_by_source", source)
    for direction in agents[0].penalty_by_direction if setup.rules.passing else ():
        add(_DIRECTIONS[direction], points, "penalty_by_direction", direction)
    for label, field in rare_rates(setup).items():
        add(label, percent, field)
    add("Takes the queen", percent, "queen_rate")
    add("Clean hands", percent, "clean_rate")
    return [*rows, ["Time per decision", *(milliseconds(each.ms_per_decision) for each in agents)]]


def ranking_table(tournament: Tournament) -> list[list[str]]:
    """A row of headings, then a row for each agent."""
    setup = tournament.setup
    rare = "Moons shot" if setup.has_moon else "Sweeps"
    score = "Matches won" if setup.is_match else "Margin"
    return [["Rank", "Agent", score, "Penalty per hand", rare, "Time per decision"]] + [
        [
            str(standing.rank),
            standing.agent.name,
            score_text(standing.score, setup),
            points(standing.agent.penalty_per_hand),
            percent(standing.agent.moon_rate if setup.has_moon else standing.agent.sweep_rate),
            milliseconds(standing.agent.ms_per_decision),
        ]
        for standing in tournament.ranking
    ]


def grid_caption(setup: Setup) -> str:
    measure = "Win rate, per seat, of" if setup.is_match else "Margin, in points a hand, of"
    against = "alone against three of" if setup.seating == "1v3" else "against"
    return f"{measure} the row's agent {against} the column's."
