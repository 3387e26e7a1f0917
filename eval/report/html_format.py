"""A tournament as one HTML page."""

from functools import partial
from itertools import permutations

from kafa.envs.cards import NUM_SEATS
from kafa.eval.report import figures
from kafa.eval.report.json_format import repeat_command
from kafa.eval.report.pages import render
from kafa.eval.report.plots import Bins
from kafa.eval.results import Tournament
from kafa.eval.tally import NEAR_MISS_CARDS


def to_html(tournament: Tournament) -> str:
    """The page that `--report` writes."""
    setup, agents = tournament.setup, [standing.agent for standing in tournament.ranking]
    scores = {standing.agent.name: standing.score for standing in tournament.ranking}
    grid = {names: tournament.head_to_head(*names) for names in permutations(scores, 2)}
    level = 1 / NUM_SEATS if setup.is_match else 0.0  # The score of an agent among its equals.
    return render(
        "report/templates/tournament.html",
        tournament=tournament,
        setup=setup,
        agents=agents,
        scores=scores,
        grid=grid,
        level=level,
        widest=max(abs(score.value - level) for score in grid.values()),
        bins=Bins({agent.name: agent.score_counts for agent in agents}),
        rates={
            title: {agent.name: getattr(agent, field) for agent in agents}
            for title, field in figures.rare_rates(setup).items()
        },
        command=repeat_command(tournament),
        near_miss_cards=NEAR_MISS_CARDS,
        figures=figures,
        show_score=partial(figures.score_text, setup=setup),
    )
