"""The rules of one hand: what may be played, and what follows when it is."""

from kafa.envs.cards import (
    CLUBS,
    HAND_SIZE,
    NO_CARD,
    NUM_CARDS,
    NUM_SEATS,
    PASS_SIZE,
    TWO_OF_CLUBS,
    Card,
    CardSet,
    Seat,
)
from kafa.envs.engine.bitboards import (
    ALL_HEARTS,
    PENALTY_CARDS,
    QUEEN,
    above,
    below,
    count,
    highest,
    holds,
    lowest,
    only,
    suit_cards,
    suit_of,
    without_lowest,
)
from kafa.envs.engine.jit import inline_kernel, kernel
from kafa.envs.engine.rng import Key, derive, pick
from kafa.envs.engine.scoring import points_in, settle_scores
from kafa.envs.engine.simd import either
from kafa.envs.engine.table import (
    HAND_OVER,
    HOLD,
    NO_SEAT,
    PASSING,
    PLAYING,
    InfoState,
    Table,
    cards_in_trick,
    seat_after,
    unseen_cards,
)


@kernel
def deal(table: Table, key: Key) -> None:
    """Give each seat 13 cards, by a Fisher-Yates shuffle that depends on `key` alone."""
    deck = table.plays  # Borrowed, so that nothing is allocated; `start_hand` clears it.
    for card in range(NUM_CARDS):
        deck[card] = card
    for seat in range(NUM_SEATS):
        hand = 0
        for dealt in range(seat * HAND_SIZE, (seat + 1) * HAND_SIZE):
            drawn = dealt + pick(derive(key, dealt), NUM_CARDS - dealt)
            hand |= 1 << deck[drawn]
            deck[drawn] = deck[dealt]
        table.hands[seat] = hand


@kernel
def start_hand(table: Table, direction: int) -> None:
    """Begin a hand with the cards in `table.hands`. Rules without passing always hold."""
    for seat in range(NUM_SEATS):
        table.passed[seat] = table.played[seat] = table.taken[seat] = table.voids[seat] = 0
        table.points[seat] = 0
    # An earlier hand's plays must go: on a deal that is played twice they show hidden cards.
    for number in range(NUM_CARDS):
        table.plays[number] = table.players[number] = table.play_numbers[number] = 0
    table.trick = table.num_played = table.turn = 0
    table.hearts_broken = False
    table.winning_card, table.winning_seat = NO_CARD, NO_SEAT
    table.direction = direction if table.rules.passing else HOLD
    table.phase = PASSING
    if table.direction == HOLD:
        _start_play(table)
    table.legal = legal_cards(table, table.hands[table.turn])


@kernel
def legal_cards(table: Table, hand: CardSet) -> CardSet:
    """Which cards of `hand` the seat to act may pass or play."""
    rules = table.rules
    if table.phase != PLAYING:
        return hand
    if table.num_played == 0:
        return hand & (suit_cards(CLUBS) if rules.lead_any_club else only(TWO_OF_CLUBS))

    if cards_in_trick(table) > 0:
        allowed = hand & suit_cards(suit_of(table.winning_card))
        if table.num_played < NUM_SEATS and rules.clean_first_trick and not allowed:
            allowed = hand & ~PENALTY_CARDS
    elif rules.must_break_hearts and not table.hearts_broken:
        allowed = hand & ~ALL_HEARTS
        if allowed == QUEEN and rules.lead_hearts_instead_of_queen:
            allowed = hand
    else:
        allowed = hand
    # A hand that holds only forbidden cards may play any of them.
    return either(allowed != 0, allowed, hand)


@kernel
def equivalent_cards(info: InfoState, card: Card) -> CardSet:
    """The legal cards that play as `card` does: they cost the same, with no rival card between."""
    if info.phase == PASSING or only(card) == QUEEN:
        return only(card)
    rivals = unseen_cards(info)
    if info.trick:
        rivals |= only(info.winning_card)
    touching = info.legal & suit_cards(suit_of(card)) & ~QUEEN
    if rivals & above(card):
        touching &= below(lowest(rivals & above(card)))
    if rivals & below(card):
        touching &= above(highest(rivals & below(card)))
    same = 0
    while touching:
        other, touching = only(lowest(touching)), without_lowest(touching)
        same |= other if points_in(info.rules, other) == points_in(info.rules, only(card)) else 0
    return same


@kernel
def has_real_choice(info: InfoState) -> bool:
    """Whether some two of the legal cards play differently."""
    return count(info.legal) > 1 and equivalent_cards(info, lowest(info.legal)) != info.legal


@inline_kernel
def apply_card(table: Table, card: Card) -> None:
    """The seat to act passes or plays `card`, which must be in `table.legal`."""
    table.hands[table.turn] &= ~only(card)
    if table.phase == PASSING:
        _pass_card(table, card)
    else:
        play_card(table, card)
    table.legal = legal_cards(table, table.hands[table.turn])


@kernel
def _pass_card(table: Table, card: Card) -> None:
    table.passed[table.turn] |= only(card)
    if count(table.passed[table.turn]) < PASS_SIZE:
        return
    if table.turn < NUM_SEATS - 1:
        table.turn += 1
        return
    for seat in range(NUM_SEATS):
        table.hands[seat_after(seat, table.direction)] |= table.passed[seat]
    _start_play(table)


@kernel
def _start_play(table: Table) -> None:
    table.phase = PLAYING
    for seat in range(NUM_SEATS):
        if holds(table.hands[seat], TWO_OF_CLUBS):
            table.turn = seat


@inline_kernel
def play_card(table: Table, card: Card) -> None:
    """The public side of a play. It reads no hand, so it also replays what a seat saw."""
    seat, number = table.turn & 3, table.num_played & 63  # Masked, they need no test for sign.
    to_beat = either(cards_in_trick(table) > 0, table.winning_card, card)
    follows = suit_of(card) == suit_of(to_beat)
    wins = follows & (card >= to_beat)
    table.winning_card = either(wins, card, to_beat)
    table.winning_seat = either(wins, seat, table.winning_seat)
    table.voids[seat] |= either(follows, 0, suit_cards(suit_of(to_beat)))
    breakers = PENALTY_CARDS if table.rules.queen_breaks_hearts else ALL_HEARTS
    table.hearts_broken |= holds(breakers, card)

    table.plays[number], table.players[number] = card, seat
    table.played[seat] |= only(card)
    table.trick |= only(card)
    table.num_played = table.play_numbers[card] = number + 1
    if cards_in_trick(table) == 0:
        _take_trick(table, table.winning_seat)
    else:
        table.turn = seat_after(seat, 1)


@inline_kernel
def _take_trick(table: Table, winner: Seat) -> None:
    table.taken[winner] |= table.trick
    table.points[winner] += points_in(table.rules, table.trick)
    table.trick = 0
    table.turn = winner
    if table.num_played == NUM_CARDS:
        table.phase = HAND_OVER
        settle_scores(table)
