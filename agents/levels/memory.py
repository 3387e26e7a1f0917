"""A careless player counts badly: old tricks of small cards slip its mind."""

from kafa.envs.cards import NUM_SEATS, QUEEN_OF_SPADES, CardSet
from kafa.envs.engine.cardsets import JACK, PENALTY_CARDS, above, only, rank_of
from kafa.envs.engine.hand import play_card, start_hand
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.table import HOLD, Sight, Sights


@kernel
def as_remembered(sights: Sights, fading: float) -> Sights:
    """The sights as if their forgotten tricks had never been played. Hands stay as they are."""
    remembered = sights.copy()
    for row in range(len(sights)):
        sight, memory = sights[row], remembered[row]
        start_hand(memory, HOLD)
        for number in range(sight.num_played):
            if not _is_forgotten(sight, number // NUM_SEATS, fading):
                memory.turn = sight.players[number]
                play_card(memory, sight.plays[number])
        for seat in range(NUM_SEATS):
            memory.passed[seat] = sight.passed[seat]
        memory.phase, memory.direction = sight.phase, sight.direction
        memory.turn, memory.legal = sight.turn, sight.legal
    return remembered


@kernel
def _is_forgotten(sight: Sight, trick: int, fading: float) -> bool:
    """A trick is as vivid as the sum of its ranks, and loses `fading` with each later trick."""
    age = sight.num_played // NUM_SEATS - 1 - trick
    if age <= 0:
        return False
    cards, vividness = 0, 0
    for number in range(trick * NUM_SEATS, (trick + 1) * NUM_SEATS):
        cards |= only(sight.plays[number])
        vividness += rank_of(sight.plays[number])
    return vividness < age * fading and not cards & _unforgettable(sight)


@kernel
def _unforgettable(sight: Sight) -> CardSet:
    return PENALTY_CARDS | above(QUEEN_OF_SPADES) | (JACK if sight.rules.jack_points else 0)
