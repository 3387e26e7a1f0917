"""Our engine and OpenSpiel's play the same hands, and must agree at every move."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest

from kafa.envs import Rules, hearts_v0
from kafa.envs.cards import CLUBS, HEARTS, JACK_OF_DIAMONDS, QUEEN_OF_SPADES
from kafa.envs.engine.table import DIRECTION_NAMES

pyspiel = pytest.importorskip("pyspiel")

# OpenSpiel's option: our field, and its value when the option is on.
OPTIONS = {
    "pass_cards": ("passing", True),
    "no_pts_on_first_trick": ("clean_first_trick", True),
    "can_lead_any_club": ("lead_any_club", True),
    "must_break_hearts": ("must_break_hearts", True),
    "qs_breaks_hearts": ("queen_breaks_hearts", True),
    "can_lead_hearts_instead_of_qs": ("lead_hearts_instead_of_queen", True),
    "jd_bonus": ("jack_points", -10),
    "avoid_all_tricks_bonus": ("no_tricks_points", -5),
}
HANDS_OF_EACH_KIND = 4
RARE_CASES = {
    "only penalty cards on the first trick",
    "only hearts to lead, unbroken",
    "must lead the queen",
    "may lead a heart instead of the queen",
    "the queen alone broke hearts",
    "the queen did not break hearts",
    "opened with another club",
    "moon",
    "moon without the jack",
    "moon beside the no-tricks bonus",
    "no-tricks bonus",
}


def is_penalty(card):
    return card % 4 == HEARTS or card == QUEEN_OF_SPADES


def random_deal(choices):
    return choices.sample(range(52), 52)


def suit_heavy_deal(choices):
    """Hands of few suits."""
    suit_order, spread = choices.sample(range(4), 4), choices.choice([0.2, 0.4, 0.8])
    return sorted(range(52), key=lambda card: suit_order[card % 4] + choices.gauss(0, spread))


def penalty_heavy_deal(choices):
    """The first hand is nearly all penalty cards, with a high club or two to win the lead."""
    clubs = choices.sample([44, 48], choices.randint(0, 2))
    hearts = choices.sample(range(HEARTS, 52, 4), 13)
    hand = [*clubs, *[QUEEN_OF_SPADES] * choices.randint(0, 1), *hearts][:13]
    return hand + [card for card in random_deal(choices) if card not in hand]


def note_rare_position(view, seen):
    played, hand, rules = [card for _, card in view.plays], view.hand, view.rules
    if view.is_passing or not played:
        return
    if len(played) == 1 and played[0] != 0 and played[0] % 4 == CLUBS:
        seen["opened with another club"] += 1
    if len(played) < 4 and rules.clean_first_trick and all(map(is_penalty, hand)):
        seen["only penalty cards on the first trick"] += 1
    hearts = [card for card in hand if card % 4 == HEARTS]
    if view.trick or not rules.must_break_hearts or any(card % 4 == HEARTS for card in played):
        return
    if QUEEN_OF_SPADES in played and 0 < len(hearts) < len(hand):
        broke = rules.queen_breaks_hearts
        seen["the queen alone broke hearts" if broke else "the queen did not break hearts"] += 1
    elif QUEEN_OF_SPADES not in played and len(hearts) == len(hand):
        seen["only hearts to lead, unbroken"] += 1
    elif hearts and all(map(is_penalty, hand)) and QUEEN_OF_SPADES in hand:
        may = rules.lead_hearts_instead_of_queen
        seen["may lead a heart instead of the queen" if may else "must lead the queen"] += 1


def note_rare_ending(view, seen):
    takers = {}
    for start in range(0, 52, 4):
        trick = view.plays[start : start + 4]
        _, winner = max((card, seat) for seat, card in trick if card % 4 == trick[0][1] % 4)
        takers |= {card: winner for _, card in trick}
    penalised = {seat for card, seat in takers.items() if is_penalty(card)}
    has_bonus = view.rules.no_tricks_points != 0 and len(set(takers.values())) < 4
    if len(penalised) == 1:
        seen["moon"] += 1
        seen["moon beside the no-tricks bonus"] += has_bonus
        if view.rules.jack_points and takers[JACK_OF_DIAMONDS] not in penalised:
            seen["moon without the jack"] += 1
    else:
        seen["no-tricks bonus"] += has_bonus


def play_in_lockstep(game, env, deck, choices, seen):
    hands = choices.sample([deck[start : start + 13] for start in range(0, 52, 13)], 4)
    state = game.new_initial_state()
    direction = choices.choice(state.legal_actions())
    for outcome in (direction, *itertools.chain(*zip(*hands, strict=True))):
        state.apply_action(outcome)
    env.reset(options={"deal": hands, "pass_direction": DIRECTION_NAMES[direction]})

    while not state.is_terminal():
        observation, _, terminated, _, _ = env.last()
        assert not terminated
        assert env.agent_selection == f"player_{state.current_player()}", state
        assert np.flatnonzero(observation["action_mask"]).tolist() == state.legal_actions(), state
        if state.move_number() < 53 + 12 + 24:  # The exceptions all come early.
            note_rare_position(env.view(), seen)
        card = choices.choice(state.legal_actions())
        state.apply_action(card)
        env.step(card)

    assert all(env.terminations.values())
    # OpenSpiel returns 26 less the score.
    assert list(env.rewards.values()) == [value - 26 for value in state.returns()], state
    note_rare_ending(env.view(), seen)


def test_turn_legal_cards_and_scores_agree_under_all_256_option_sets():
    choices, seen = random.Random(0), Counter()
    for switches in itertools.product([False, True], repeat=len(OPTIONS)):
        game = pyspiel.load_game("hearts", dict(zip(OPTIONS, switches, strict=True)))
        fields = {
            field: value if is_on else type(value)()
            for (field, value), is_on in zip(OPTIONS.values(), switches, strict=True)
        }
        env = hearts_v0.env(Rules(**fields))
        for make_deal in (random_deal, suit_heavy_deal, penalty_heavy_deal) * HANDS_OF_EACH_KIND:
            play_in_lockstep(game, env, make_deal(choices), choices, seen)
    assert {case for case, times in seen.items() if times >= 3} == RARE_CASES, seen


def test_classic_is_openspiels_default_game():
    defaults, classic = pyspiel.load_game("hearts").get_parameters(), Rules.load("classic")
    for option, (field, value) in OPTIONS.items():
        assert (getattr(classic, field) == value) == defaults[option]
