"""The figures behind the expert's advice, as kernels: what each move is expected to bring, and why.

The K moves of one info state are rolled out in the same D deals. Differences are paired by deal,
so most of the luck cancels. explain.py reads the records in Python, and each export does the same.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from kafa.agents.clauses import NO_CAUSE, Clauses, Figure, Forecasts, write_clauses
from kafa.agents.logits import Network
from kafa.agents.purpose_rules import Code, natural_move
from kafa.agents.search.candidates import (
    Moves,
    Priors,
    after_setting_aside,
    card_priors,
    finish_passes,
    likeliest,
    likely_moves,
)
from kafa.agents.search.endgame import is_endgame, play_endgame
from kafa.agents.search.forecasts import CARD_LIST, REASON, forecasts_of, write_reason
from kafa.agents.search.hidden_model import beliefs_about
from kafa.agents.search.rollouts import Endings, roll_out
from kafa.agents.search.search import Models, best_endgame_slot, best_move
from kafa.agents.search.values import (
    Figures,
    margins_of,
    plays_for_match,
    values_of,
    win_chances_of,
)
from kafa.agents.search.win_chances import ScorePaths
from kafa.envs.cards import HAND_SIZE, NUM_SEATS, CardSet
from kafa.envs.engine.bitboards import PENALTY_CARDS, count, lowest, only, without_lowest
from kafa.envs.engine.hand import equivalent_cards
from kafa.envs.engine.jit import kernel, large_kernel
from kafa.envs.engine.rng import Key
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import PASSING, InfoStates

FIGURES = ("expected_points", "points_ci95", "win_chance", "win_chance_ci95", "loss", "loss_ci95")
OPTION = np.dtype(
    [
        *((name, "<f8") for name in FIGURES),
        ("reason", REASON),  # Against no cards if there is nothing to compare.
        ("cards", CARD_LIST),
        ("is_worse", "<i4"),
        ("is_danger", "<i4"),
    ],
    align=True,
)
"""explain.py's `Option` explains the fields."""

NOTABLE_LOSS = 0.02
"""As a share of the points in a hand: half a point in Maça Kızı."""
NOTABLE_CHANCE = 0.01

_LIKELY_PASSES = 6
MAX_OPTIONS = 1 + _LIKELY_PASSES + HAND_SIZE
_MIN_DEALS = 64  # Fewer give intervals that cannot be trusted.
_LEAST_CHANCE_SWING = 0.05
_LEAST_POINTS, _LEAST_CHANCE = 0.1, 0.005  # A smaller cost would be rounded to nothing.


class Rollouts(NamedTuple):
    moves: Moves
    """Each by the card that a player would choose of those that are equivalent."""
    chosen: int
    """The slot of the advised move: the expert's own, unless another is clearly better."""
    endings: Endings
    chances: Figures
    """Of each deal."""
    is_exact: bool
    """Whether those are all the deals that fit."""
    priors: Priors
    """By card. They put the cards of a pass in the policy's order."""


@large_kernel
def roll_out_options(
    models: Models, root: InfoStates, key: Key, deals: int, passes: Moves, also: CardSet
) -> Rollouts:
    """Every legal card, or some pass with each and the pass `also`, if that is not 0."""
    info, players = root[0], models.players
    moves, priors = likely_moves(players.policy, root)
    by_card, is_exact, chosen = card_priors(players.policy, root)[0], is_endgame(root), 0
    if is_exact:
        endgame = play_endgame(players, beliefs_about(models.hidden, root), moves, key)
        chosen = best_endgame_slot(root, moves, priors, endgame, models.paths)
        endings, chances = endgame.endings, endgame.chances
    else:
        best = best_move(models, root, key, deals, passes)
        if info.phase == PASSING:
            moves = _passes_with_every_card(players.policy, root, best, moves, also)
            # A narrowed view limits the next card alone. The rest may come from the whole hand.
            info.legal = info.hands[info.turn]
        while info.phase != PASSING and moves[chosen] != best:
            chosen += 1
        chances = np.ones(max(deals, _MIN_DEALS))
        endings = roll_out(players, beliefs_about(models.hidden, root), moves, key, 0, len(chances))
    for slot in range(len(moves)):
        moves[slot] = natural_move(info, moves[slot])
    rollouts = Rollouts(moves, chosen, endings, chances, is_exact, by_card)
    if not is_exact:
        chosen = _overruled(root, rollouts, models.paths)
    return Rollouts(moves, chosen, endings, chances, is_exact, by_card)


@large_kernel
def _overruled(root: InfoStates, rollouts: Rollouts, paths: ScorePaths) -> int:
    """The search stops early to save time. Advice must not stand against its own figures."""
    values, stake = (
        values_of(root, rollouts.endings, paths),
        points_in(root[0].rules, PENALTY_CARDS),
    )
    best, most = rollouts.chosen, NOTABLE_LOSS * stake
    for slot in range(len(values)):
        lead, ci95 = _estimate(rollouts, values[slot], values[rollouts.chosen], stake / 2)
        if lead > max(ci95, most):
            best, most = slot, lead
    return best


@large_kernel
def _passes_with_every_card(
    policy: Network, root: InfoStates, best: CardSet, likely: Moves, also: CardSet
) -> Moves:
    """The likeliest passes and, for each card that is in none, the policy's best pass with it."""
    legal, hand, moves = root[0].legal, root[0].hands[root[0].turn], np.zeros(MAX_OPTIONS, np.int64)
    left_out, found = legal, 0
    for place in range(-1, min(len(likely), _LIKELY_PASSES)):
        cards = best if place < 0 else likely[place]
        if cards & legal:
            left_out, found = left_out & ~cards, _add(moves, found, cards)
    while left_out:
        begun = after_setting_aside(root, np.full(1, only(lowest(left_out))))
        found = _add(moves, found, finish_passes(policy, begun)[0] & hand)
        left_out = without_lowest(left_out)
    return moves[: _add(moves, found, also) if also else found]


@kernel
def _add(moves: Moves, found: int, move: CardSet) -> int:
    for slot in range(found):
        if moves[slot] == move:
            return found
    moves[found] = move
    return found + 1


@large_kernel
def write_options(
    root: InfoStates, rollouts: Rollouts, paths: ScorePaths, purpose: Clauses, options: Any
) -> bool:
    """The expert's move, then the others from best to worst. Both arrays come as zeros.

    Gives whether win chance, and not points, tells them apart.
    """
    info, (moves, chosen, endings, chances, _, priors) = root[0], rollouts
    forecasts = forecasts_of(root, endings, chances, paths)
    write_clauses(root, moves, forecasts, chosen, NO_CAUSE, purpose)
    by_slot: Any = np.zeros(len(moves), OPTION)
    leads = _write_figures(root, rollouts, paths, by_slot)
    is_by_chance, most_cost, danger = _points_mislead(root, by_slot, chosen, leads), 0.0, -1
    order, found = _by_score(forecasts, chosen), 0
    for slot in order:
        option = by_slot[slot]
        _write_cards(moves[slot], priors, option.cards)
        cost = by_slot[chosen].win_chance - option.win_chance if is_by_chance else option.loss
        if is_by_chance:
            option.is_worse = leads[slot] > 0 and cost >= _LEAST_CHANCE
        else:
            is_behind = forecasts[slot, Figure.score] < forecasts[chosen, Figure.score]
            option.is_worse = is_behind and cost > option.loss_ci95 and cost >= _LEAST_POINTS
        if option.is_worse and cost > most_cost:
            most_cost, danger = cost, found
        against = _nearest_behind(forecasts, order, leads) if slot == chosen else chosen
        if against != slot:
            _compare(root, rollouts, forecasts, by_slot, leads, slot, against)
        options[found], found = option, found + 1
        # Equivalent cards were rolled out as one.
        twins = equivalent_cards(info, lowest(moves[slot])) & ~moves[slot]
        if slot == chosen:
            _compare(root, rollouts, forecasts, by_slot, leads, slot, slot)
        while twins:
            option.cards[1], twins = lowest(twins), without_lowest(twins)
            options[found], found = option, found + 1
    if danger >= 0:
        options[danger].is_danger = True
    return is_by_chance


@large_kernel
def _write_figures(
    root: InfoStates, rollouts: Rollouts, paths: ScorePaths, options: Any
) -> Figures:
    """Gives, by slot, the lead in value of the expert's move, or 0 where it is within the noise."""
    chosen, endings = rollouts.chosen, rollouts.endings
    values, margins = values_of(root, endings, paths), margins_of(root, endings)
    wins, (points, zeros) = win_chances_of(root, endings, paths), np.zeros((2, endings.shape[1]))
    swing, leads = points_in(root[0].rules, PENALTY_CARDS) / 2, np.empty(len(options))
    win_swing = max((wins.max() - wins.min()) / 2, _LEAST_CHANCE_SWING)
    for slot in range(len(options)):
        for deal in range(len(points)):
            points[deal] = endings[slot, deal].scores[root[0].turn]
        option, apart = options[slot], swing * (slot != chosen)
        option.expected_points, option.points_ci95 = _estimate(rollouts, points, zeros, swing)
        option.win_chance, option.win_chance_ci95 = _estimate(
            rollouts, wins[slot], zeros, win_swing
        )
        option.loss, option.loss_ci95 = _estimate(rollouts, margins[chosen], margins[slot], apart)
        lead, ci95 = _estimate(rollouts, values[chosen], values[slot], apart)
        leads[slot] = lead if abs(lead) > ci95 else 0.0
    return leads


@large_kernel
def _estimate(
    rollouts: Rollouts, figures: Figures, less: Figures, swing: float
) -> tuple[float, float]:
    """The mean of `figures - less`, and the half-width of its 95% interval.

    That allows for one more deal, `swing` away, so a sample that never varied is not called sure.
    """
    total = mean = squares = 0.0
    for deal, chance in enumerate(rollouts.chances):
        total, mean = total + chance, mean + chance * (figures[deal] - less[deal])
    mean, deals = mean / total, len(figures)
    if rollouts.is_exact:
        return mean, 0.0
    for deal in range(deals):
        squares += (figures[deal] - less[deal] - mean) ** 2
    # The quantile of Student's t, by Fisher's expansion. From 64 deals it is right to six places.
    quantile = 1.959964 + (2.372271 + (2.822499 + 2.555850 / (deals - 1)) / (deals - 1)) / (
        deals - 1
    )
    return mean, quantile * math.sqrt((squares / (deals - 1) + swing**2 / deals) / deals)


@kernel
def _points_mislead(root: InfoStates, options: Any, chosen: int, leads: Figures) -> bool:
    """Points are easier to read. They mislead once this hand can end the match, and wherever a move
    costs win chance without costing points. To a seat that can hardly win, they are all there is.
    """
    info, stake, can_end = root[0], points_in(root[0].rules, PENALTY_CARDS), False
    for seat in range(NUM_SEATS):
        can_end |= info.totals[seat] + stake >= info.rules.match_points
    for slot in range(len(options)):
        costs_chance = options[chosen].win_chance - options[slot].win_chance >= NOTABLE_CHANCE
        if (
            leads[slot] > 0
            and costs_chance
            and (can_end or options[slot].loss < NOTABLE_LOSS * stake)
        ):
            return plays_for_match(info)
    return False


@kernel
def _by_score(forecasts: Forecasts, chosen: int) -> Moves:
    """The slots, with the chosen one first."""
    order = np.full(len(forecasts), chosen)
    for slot in range(len(order)):
        score, place = forecasts[slot, Figure.score], 1
        for other in range(len(order)):
            is_better = (forecasts[other, Figure.score], slot) > (score, other)
            place += is_better and other != chosen
        order[0 if slot == chosen else place] = slot
    return order


@kernel
def _nearest_behind(forecasts: Forecasts, order: Moves, leads: Figures) -> int:
    """If none is behind the first, the last unless it clearly leads; otherwise the first itself."""
    for slot in order:
        if forecasts[slot, Figure.score] < forecasts[order[0], Figure.score]:
            return int(slot)
    return int(order[0] if leads[order[-1]] else order[-1])


@large_kernel
def _compare(
    root: InfoStates,
    rollouts: Rollouts,
    forecasts: Forecasts,
    options: Any,
    leads: Figures,
    slot: int,
    against: int,
) -> None:
    """Write the reason of the option in `slot`. One of the two is the expert's move."""
    reason, rival = options[slot].reason, slot + against - rollouts.chosen
    write_reason(root, rollouts.endings, forecasts, slot, against, reason)
    _write_cards(rollouts.moves[against], rollouts.priors, reason.against)
    # The expert leaves the policy's move only on evidence, so another may lead by a little.
    is_behind = forecasts[rival, Figure.score] < forecasts[rollouts.chosen, Figure.score]
    differs = abs(options[rival].loss) > max(options[rival].loss_ci95, _LEAST_POINTS)
    shows_no_gap = reason.clause.m == reason.clause.n and not differs and not leads[rival]
    if (shows_no_gap or not is_behind) and reason.clause.code != Code.same.value:
        code = Code.close_in_match if differs and plays_for_match(root[0]) else Code.close
        reason.clause.code = (Code.ahead if leads[rival] <= -_LEAST_POINTS else code).value
        reason.value, reason.other = options[slot].expected_points, options[against].expected_points


@kernel
def _write_cards(move: CardSet, priors: Priors, out: Any) -> None:
    out[0] = count(move)
    for place in range(count(move)):
        out[1 + place] = likeliest(move, priors)
        move &= ~only(out[1 + place])
