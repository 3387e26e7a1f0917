"""Checks that hints and reviews are true, and fit the plan. docs/advice.md has the figures.

    python scripts/purpose_study.py --hands 90 --show hints.md

Seat 0 plays hands of whole matches against three `medium`. A third are picked for their moons, and
in another third it plays as `medium` does, so that the review has mistakes to find. In the rest
it follows the hints, and the review should find none.

Each sentence is read back from its English text, with no code of kafa.agents.clauses. It is tested
against the cards as they truly lie, and against the rollouts behind the hint. So are the sentences
for a random other move, which has none.
"""

import argparse
import copy
import random
import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import count, product
from pathlib import Path
from typing import Any

import numpy as np

from kafa.agents import load_agent
from kafa.agents.advice import Advice, advice_json, advise
from kafa.agents.purpose import purpose_of
from kafa.agents.search.explain import Appraisal
from kafa.cli.advise import as_text
from kafa.envs import Game, Rules
from kafa.envs.cards import card_names, parse_card
from kafa.envs.view import View
from kafa.eval.review.judging import review_seat
from kafa.eval.review.report import describe_mistake
from kafa.eval.review.results import Decision

QUEEN, JACK, ACE_OF_HEARTS, TEN = map(parse_card, ["QS", "JD", "AH", "TC"])
HEARTS, SPADES = 2, 3
SUITS = ["club", "diamond", "heart", "spade"]
RIVALS = ["a rival", "the player on your left", "the player across", "the player on your right"]
CARD = r"(?:10|[2-9JQKA])[♣♦♥♠]"
CARDS = rf"{CARD}(?:, {CARD})?(?: and {CARD})?"
BLANKS = {"cards": CARDS, "other": CARDS, "suit": "|".join(SUITS), "who": "|".join(RIVALS)}
BLANKS |= {"n": r"\d+", "m": r"\d+", "s": "s?"}


def _pattern(template: str) -> re.Pattern[str]:
    pieces = re.split(r"\{(\w+)\}", template)
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = [f"(?P<{name}>{BLANKS[name]})" for name in pieces[1::2]]
    return re.compile("".join(pieces) + " ?")


PHRASES = tomllib.loads((files("kafa.agents") / "purposes.toml").read_text("utf-8"))
SENTENCES = {code: it["en"] for code, it in PHRASES.items() if str(it["en"]).endswith(".")}
PATTERNS = {code: _pattern(text) for code, text in SENTENCES.items()}


def shares_of(appraisal: Appraisal) -> list[dict[str, float]]:
    """How often each thing happens in the rollouts, by move. The hint's move is first."""
    outcomes, hinted = appraisal.outcomes, sum(1 << card for card in appraisal.options[0].cards)
    seat, ends, loses = outcomes.root["turn"][0], outcomes.endings, outcomes.loses_match()
    standing = (outcomes.root["totals"] + outcomes.root["points"])[0]
    leader = min({0, 1, 2, 3} - {seat}, key=lambda it: (standing[it], it != (seat + 1) % 4))
    events = {
        "moon": ends["shooter"] == seat,
        "rival_moon": (ends["shooter"] != seat) & (ends["shooter"] >= 0),
        "queen": ends["queen_taker"] == seat,
        "trick": ends["trick_taker"] == seat,
        "points": (ends["trick_taker"] == seat) & (ends["trick_points"] > 0),
        "loses": loses,
        "wins": outcomes.match().is_over & ~loses,
        "margin": outcomes.margins(),
        "value": outcomes.values(),
        "leaders_queen": ends["queen_taker"] == leader,
        "drops_queen": np.broadcast_to(outcomes.moves[:, None] == 1 << QUEEN, ends.shape),
    }
    means = {name: np.average(each, 1, appraisal.chances) for name, each in events.items()}
    slots = np.argsort(outcomes.moves != hinted, kind="stable")
    return [{name: float(mean[slot]) for name, mean in means.items()} for slot in slots]


class Sentence:
    """What one sentence says, beside the whole table with every card face up."""

    def __init__(
        self, game: Game, move: list[int], blanks: dict[str, str], shares: list[dict[str, float]]
    ) -> None:
        view, self.blanks, self.shares = game.view(), blanks, shares
        self.rules, self.seat, self.legal, self.hands = (
            game.rules,
            view.seat,
            view.legal,
            game.hands,
        )
        self.cards = [
            parse_card(name) for name in re.findall(CARD, blanks.get("cards", ""))
        ] or move
        self.card, self.suit = self.cards[0], self.cards[0] % 4
        self.trick, self.is_first_trick = list(view.trick), len(view.plays) < 4
        self.kept = [card for card in view.hand if card not in move]
        self.mine = [card for card in self.kept if card % 4 == self.suit]
        self.out = [c for seat, hand in enumerate(self.hands) if seat != self.seat for c in hand]
        self.higher = [card for card in self.out if card % 4 == self.suit and card > self.card]
        self.lower = [card for card in self.out if card % 4 == self.suit and card < self.card]
        self.taken: list[list[int]] = [[], [], [], []]
        for start in range(0, len(view.plays) - 3, 4):
            plays = view.plays[start : start + 4]
            self.taken[_best(plays)[0]] += [card for _, card in plays]
        self.scorers = {seat for seat in range(4) if any(map(_is_penalty, self.taken[seat]))}
        self.totals = [view.totals[seat] + self.cost(self.taken[seat]) for seat in range(4)]
        self.who = (self.seat + RIVALS.index(blanks.get("who", RIVALS[0]))) % 4
        self.n, self.m = int(blanks.get("n", 0)), int(blanks.get("m", 0))
        self.pot = [*(card for _, card in self.trick), self.card]

    def cost(self, cards: list[int]) -> int:
        rules = self.rules
        hearts = [
            c // 4 + 2 if rules.heart_points == "rank" else 1 for c in cards if c % 4 == HEARTS
        ]
        return (
            sum(hearts)
            + rules.queen_points * (QUEEN in cards)
            + rules.jack_points * (JACK in cards)
        )

    def takers(self, card: int | None = None) -> set[int]:
        """Every seat that can still take this trick."""
        plays = [*self.trick, (self.seat, self.card if card is None else card)]
        later = [(self.seat + step) % 4 for step in range(1, 5 - len(plays))]
        choices = [
            [c for c in self.hands[s] if c % 4 == plays[0][1] % 4] or self.hands[s][:1]
            for s in later
        ]
        return {_best([*plays, *zip(later, rest, strict=True)])[0] for rest in product(*choices)}

    def is_beaten(self, card: int | None = None) -> bool:
        return (
            _best([*self.trick, (self.seat, self.card if card is None else card)])[0] != self.seat
        )

    def blanks_are_right(self) -> bool:
        suits = {SUITS[card % 4] for card in self.cards}
        is_one_suit = "suit" not in self.blanks or suits == {self.blanks["suit"]}
        return is_one_suit and self.blanks.get("s", "s" * (self.n != 1)) == "s" * (self.n != 1)

    def names_the_winner(self) -> bool:
        return parse_card(self.blanks["other"]) == _best(self.trick)[1]

    def owns_to_the_points(self) -> bool:
        return not self.is_beaten() and self.cost(list(filter(_is_penalty, self.pot))) == self.n > 0

    # What the rollouts say. Without any, a sentence may guess.

    def comes(self, event: str, least: float = 0, most: float = 1) -> bool:
        return not self.shares or least - 1e-9 <= self.shares[0][event] <= most + 1e-9

    def is_clean(self) -> bool:
        return self.cost(list(filter(_is_penalty, self.pot))) == 0 and self.comes("points", 0, 0.25)

    def quotes(self, event: str) -> bool:
        return abs(100 * self.shares[0][event] - self.m) < 0.501

    def changes(self, event: str, by: float) -> bool:
        """Whether it makes the event likelier than another move does or, if `by` < 0, rarer."""
        gaps = [(self.shares[0][event] - other[event]) / by for other in self.shares]
        return max(gaps, default=1) > 0.999

    def holds_queen(self, event: str = "margin", by: float = 0) -> bool:
        """Whether it keeps her where she could go, and differs so much from dropping her."""
        gaps = [self.shares[0][event] - it[event] for it in self.shares[1:] if it["drops_queen"]]
        return bool(gaps) and self.is_beaten(QUEEN) and (not by or gaps[0] / by > 0.999)

    # A sentence that praises a high or a low card must not fit another of its suit better.

    def is_top(self) -> bool:
        return not any(
            self.card < rival < own != QUEEN for own in self.mine for rival in self.higher
        )

    def is_bottom(self) -> bool:
        return not any(own < rival for own in self.mine for rival in self.lower)

    def touches(self, other: int) -> bool:
        """Whether a card of ours plays the same."""
        low, high = sorted([self.card, other])
        rivals = [*self.out, *([_best(self.trick)[1]] if self.trick else [])]
        is_parted = any(low < card < high and card % 4 == self.suit for card in rivals)
        is_alike = self.cost([low]) == self.cost([high]) and QUEEN not in (low, high)
        return other in (self.card, *self.mine) and is_alike and not is_parted

    def sheds(self) -> bool:
        return self.is_top() and bool(self.lower)

    def leads(self) -> bool:
        return not self.trick

    def discards(self) -> bool:
        return bool(self.trick) and all(card % 4 != self.pot[0] % 4 for card in self.legal)

    def ducks(self) -> bool:
        return self.is_beaten() and not self.discards() and self.names_the_winner()

    def wins(self) -> bool:
        return self.takers() == {self.seat}

    def is_threat(self) -> bool:
        """A rival is named if one has scored."""
        return self.rules.moon != "none" and self.scorers == {self.who} - {self.seat}

    def can_shoot(self) -> bool:
        return self.rules.moon != "none" and self.scorers <= {self.seat}

    def stops_moon(self) -> bool:
        return self.is_threat() and self.changes("rival_moon", -0.1)

    def ends_match(self, card: int) -> bool:
        total = self.totals[self.who] + self.cost([*self.pot[:-1], card])
        is_theirs = _best([*self.trick, (self.seat, card)])[0] == self.who
        return (
            is_theirs and total >= self.rules.match_points and total not in self.rules.reset_totals
        )

    def lead_over_the_rest(self) -> int:
        others = [self.totals[seat] for seat in range(4) if seat not in (self.seat, self.who)]
        return min(others) - self.totals[self.seat]


def _best(plays: Any) -> tuple[int, int]:
    seat, card = max(plays, key=lambda play: (play[1] % 4 == plays[0][1] % 4, play[1]))
    return seat, card


def _is_penalty(card: int) -> bool:
    return card % 4 == HEARTS or card == QUEEN


CLAIMS: dict[str, Callable[[Sentence], object]] = {
    "only_card": lambda s: len(s.legal) == 1,
    "nothing_at_stake": lambda s: not any(s.cost([c]) for c in [*s.out, *s.kept, *s.pot]),
    "all_alike": lambda s: np.ptp([each["margin"] for each in s.shares]) < 0.1,
    "shoot_moon": lambda s: s.can_shoot() and s.comes("moon", 0.5),
    "try_moon": lambda s: s.can_shoot() and s.comes("moon", 0.1, 0.5),
    "moon_odds": lambda s: s.quotes("moon"),
    "moon_made": lambda s: s.can_shoot() and sum(map(_is_penalty, s.taken[s.seat])) == 14,
    "win_trick": lambda s: s.quotes("trick") if s.shares else s.wins(),
    "lose_trick": lambda s: not any(map(_is_penalty, s.pot)) and s.comes("trick", 0, 0.25),
    "stop_moon": lambda s: s.stops_moon() and _is_penalty(s.card) and s.who not in s.takers(),
    "block_moon": lambda s: (
        s.stops_moon() and any(map(_is_penalty, s.pot)) and not s.is_beaten() and s.is_top()
    ),
    "guard_moon": lambda s: s.stops_moon() and any(c % 4 == HEARTS and c >= TEN for c in s.kept),
    "hinder_moon": lambda s: (
        s.stops_moon()
        and s.quotes("rival_moon")
        and any(abs(100 * it["rival_moon"] - s.n) < 0.501 for it in s.shares)
    ),
    "risk_moon": lambda s: s.is_threat() and s.changes("rival_moon", 0.1),
    "suffer_moon": lambda s: s.is_threat() and s.comes("rival_moon", 0.5),
    "watch_moon": lambda s: (
        s.is_threat() and s.comes("rival_moon", 0.25) and s.quotes("rival_moon")
    ),
    "hold_queen_for_moon": lambda s: s.holds_queen("rival_moon", -0.05),
    "hold_queen_for_leader": lambda s: s.holds_queen("leaders_queen", 0.1),
    "hold_queen_to_gain": lambda s: s.holds_queen("value", 1),
    "hold_queen": Sentence.holds_queen,
    "allow_moon": lambda s: (
        s.is_threat()
        and s.is_beaten()
        and s.totals[s.who] >= s.rules.match_points
        and s.comes("rival_moon", 0.1)
    ),
    "spare": lambda s: (
        s.lead_over_the_rest() < 0
        and not s.ends_match(s.card)
        and any(map(s.ends_match, s.legal))
        and s.changes("loses", -0.1)
    ),
    "end_match": lambda s: (
        s.lead_over_the_rest() > 0 and s.ends_match(s.card) and s.changes("wins", 0.1)
    ),
    "win_match": lambda s: s.changes("wins", 0.1),
    "save_match": lambda s: s.changes("loses", -0.1),
    "play_for_match": lambda s: s.changes("margin", -1),
    "take_points": lambda s: s.wins() and s.owns_to_the_points(),
    "likely_points": lambda s: s.owns_to_the_points() and s.quotes("trick"),
    "risk_points": Sentence.owns_to_the_points,
    "risk_discards": lambda s: not any(map(_is_penalty, s.pot)) and s.quotes("points"),
    "plays_best": lambda s: s.shares,
    "play": lambda s: not s.shares,
    "same_as": lambda s: s.touches(parse_card(s.blanks["other"])),
    "take_jack": lambda s: JACK in s.pot and not s.is_beaten() and s.rules.jack_points < 0,
    "drop_queen": lambda s: s.card == QUEEN and s.seat not in s.takers(),
    "queen_anyway": lambda s: s.card == QUEEN and min(each["queen"] for each in s.shares) > 0.8,
    "empty_suit": lambda s: not s.mine and s.higher + s.lower,
    "shorten_suit": lambda s: len(s.mine) == s.n in (1, 2),
    "keep_low": lambda s: min(s.mine) < s.card,
    "shed_high": lambda s: s.sheds() and s.comes("points", 0, 0.25),
    "take_lead": lambda s: s.wins() and s.is_clean(),
    "duck": Sentence.ducks,
    "duck_high": lambda s: s.ducks() and s.card == max(filter(s.is_beaten, s.legal)) > min(s.legal),
    "win_safely": lambda s: len(s.trick) == 3 and s.is_clean() and s.sheds(),
    "win_first_trick": lambda s: s.is_first_trick and s.rules.clean_first_trick and s.sheds(),
    "win_anyway": lambda s: all(s.takers(card) == {s.seat} for card in s.legal) and s.is_top(),
    "pay_now": lambda s: not s.is_beaten() and s.sheds(),
    "play_low": lambda s: (
        not any(map(s.is_beaten, s.legal))
        and len(s.trick) < 3
        and s.higher
        and s.is_bottom()
        and s.names_the_winner()
        and s.comes("trick", 0, 0.85)
    ),
    "stay_under_queen": lambda s: s.suit == SPADES and QUEEN in s.higher and not s.discards(),
    "keep_queen": lambda s: QUEEN in s.kept and not s.is_beaten(QUEEN),
    "discard_high_spade": lambda s: s.discards() and s.suit == SPADES and QUEEN in s.lower,
    "discard_high": lambda s: s.discards() and max([s.card, *s.mine]) >= TEN and s.sheds(),
    "discard_heart": lambda s: s.discards() and s.suit == HEARTS,
    "discard_winner": lambda s: s.discards() and s.sheds(),
    "discard": Sentence.discards,
    "smoke_queen": lambda s: s.leads() and s.suit == SPADES and QUEEN in s.higher,
    "lead_queen": lambda s: s.leads() and s.card == QUEEN and s.higher,
    "give_up_lead": lambda s: s.leads() and s.seat not in s.takers() and not s.lower,
    "lead_low": lambda s: (
        s.leads()
        and s.is_bottom()
        and len(s.lower) < len(s.higher) == s.n
        and s.m == len(s.higher + s.lower)
        and s.comes("trick", 0, 0.5)
    ),
    "offer_lead": lambda s: s.leads() and s.is_bottom() and s.higher,
    "lead_high": lambda s: (
        s.leads() and s.sheds() and len(s.higher + s.lower) == s.m > 6 and s.is_clean()
    ),
    "keep_lead": lambda s: s.leads() and s.wins(),
    "pass_for_moon": lambda s: s.can_shoot() and s.comes("moon", 0.1),
    "pass_queen": lambda s: s.cards == [QUEEN],
    "pass_high_spades": lambda s: all(card % 4 == SPADES and card > QUEEN for card in s.cards),
    "pass_suit": lambda s: not s.mine,
    "pass_high": lambda s: min(s.cards) >= TEN,
    "pass_heart": lambda s: ACE_OF_HEARTS in s.kept and s.rules.moon != "none",
    "pass_opening": lambda s: s.cards == [0] and s.mine and not s.rules.lead_any_club,
    "pass_shorten": lambda s: len(s.mine) == s.n in (1, 2),
    "pass_keep_low": lambda s: min(s.mine) < min(s.cards),
    "pass_spare": lambda s: len(s.mine) == s.n > 2,
}


def faults_in(
    text: str, game: Game, move: list[int], shares: list[dict[str, float]] | None = None
) -> Iterator[str]:
    """What is wrong with a purpose's English `text`, for this move of the seat to act."""
    named, rest = set(), text
    while rest:
        found = [(code, match) for code, form in PATTERNS.items() if (match := form.match(rest))]
        if len(found) != 1:
            yield f"Cannot be read: {rest}"
            return
        ((code, match),) = found
        sentence, rest = Sentence(game, move, match.groupdict(), shares or []), rest[match.end() :]
        named |= {*sentence.cards} if "cards" in sentence.blanks else set()
        if not (sentence.blanks_are_right() and CLAIMS[code](sentence)):
            yield f"False: {match[0]}"
    if named != set(move):
        yield f"Not about the move: {text}"


def fit_of(
    advice: Advice, game: Game, shares: list[dict[str, float]]
) -> Iterator[tuple[str, bool]]:
    """Each test of the whole hint that applies to it, and whether it passes."""
    assert advice.appraisal
    text, (best, *others) = advice.purpose.text, advice.appraisal.options
    move, moon = Sentence(game, list(best.cards), {}, shares), shares[0]["moon"]
    is_told = re.search(r"^Go for the moon|moon in reach|chance of the moon|have shot", text)
    if moon >= 0.5:
        yield "A likely moon is told", bool(is_told)
    if is_told:
        yield "A moon that is told comes in 10% of the deals", moon >= 0.1
    if "moon" in text and not is_told:
        yield "So does a rival's", max(each["rival_moon"] for each in shares) >= 0.1
    for reason in filter(None, (option.reason for option in others)):
        if reason.code in ("takes_queen", "pays_for_queen") and moon >= 0.15:
            meant = shares[0]["queen"] - moon * ("misses the moon" in reason.text)
            yield "A share of Q♠ means what it says", abs(reason.other - meant) < 1e-6
    if shares[0]["rival_moon"] >= 0.25:
        yield "A rival's moon that may come is told", "moon" in text or "match" in text
    for option in others:
        if option.reason and option.reason.code == "close":
            is_close = abs(option.loss) <= max(option.loss_ci95, 0.1)
            yield "A move that plays about as well shows no clear loss", is_close
    if game.view().is_passing:
        return
    if any(map(_is_penalty, move.pot)) and shares[0]["trick"] >= 0.5:
        yield "Points taken now are told", bool(re.search(r"\d points?", text))
    twins = [card for card in move.mine if move.touches(card)]
    if twins and re.search(r"highest card|a high |[Gg]et rid", text):
        yield "High or low names that end of touching cards", move.card > max(twins)
    elif twins and re.search(r"low with|Give up the lead", text):
        yield "High or low names that end of touching cards", move.card < min(twins)


def tells_apart(mistake: Decision) -> bool:
    """Whether the review says more than could be said of the move that was made."""
    codes, made = (
        {clause.code for clause in purpose.clauses}
        for purpose in (mistake.purpose, purpose_of(mistake.view, mistake.cards))
    )
    return bool(codes - made - {"moon_odds", "take_points", "likely_points", "risk_discards"})


def faults_in_figures(answer: dict[str, Any]) -> Iterator[str]:
    """Whatever the page shows of another choice must count against that choice."""
    for option in filter(lambda each: each["is_worse"], answer.get("options", ())):
        reason, is_by_points = option["reason"], answer["measure"] == "points"
        cost = (
            option["loss"]
            if is_by_points
            else answer["options"][0]["win_chance"] - option["win_chance"]
        )
        is_good = reason["code"] in (
            "wins_match",
            "shoots_moon",
            "takes_jack",
            "rival_points",
            "win_chance",
            "margin",
        )
        if cost <= 0 or (reason["value"] > reason["other"]) == is_good:
            yield f"Argues for {option['cards']}: {option}"


@dataclass
class Findings:
    hints: list[str] = field(default_factory=list)
    """Those with a choice, as `kafa advise` prints them."""
    reviews: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    tests: dict[str, Counter[bool]] = field(default_factory=lambda: defaultdict(Counter))

    def note(self, test: str, passes: bool, shown: str) -> None:
        self.tests[test][passes] += 1
        self.faults += [] if passes else [f"Fails '{test}': {shown}"]

    def note_mistakes(self, mistakes: list[Decision]) -> None:
        for mistake in mistakes:
            shown = "\n".join([describe(mistake.view), *describe_mistake(mistake)])
            self.reviews.append(shown)
            self.note("A review tells the two moves apart", tells_apart(mistake), shown)


def hands_to_study(rules: Rules, seed: int) -> Iterator[Game]:
    """Of whole matches. In every third, `pretrained` in seat 0 shoots the moon, or suffers one."""
    players = [load_agent("pretrained", rules), *[load_agent("medium", rules)] * 3]
    keys, number = count(seed << 20), 0
    while True:
        game = Game(rules, next(keys), is_match=True)
        while not game.is_over:
            if game.is_hand_over:
                game.next_hand()
            dealt = copy.copy(game)
            while not game.is_hand_over:
                game.move(players[game.turn].act(game.view()))
            has_moon = game.sweeper in ((1, 2, 3) if number % 12 == 11 else (0,))
            if number % 3 < 2 or has_moon or rules.moon == "none":
                yield dealt
                number += 1


def study(rules: Rules, hands: int, seed: int = 0) -> Findings:
    expert, medium = load_agent("expert", rules), load_agent("medium", rules)
    findings, chance = Findings(), random.Random(seed)
    for number, game in zip(range(hands), hands_to_study(rules, seed), strict=False):
        totals, follows_hints = game.totals, number % 3 != 1
        while not game.is_hand_over:
            view = game.view()
            move = [medium.act(view)]
            if view.seat == 0 and len(view.legal) > 1 and not (view.is_passing and view.passed):
                advice = advise(expert, view)
                assert advice.appraisal
                best, shares = list(advice.appraisal.options[0].cards), shares_of(advice.appraisal)
                shown = f"{describe(view)}\n{as_text(advice_json(advice, view, 'expert'), view)}"
                findings.hints.append(shown)
                other = chance.sample(view.legal, len(best))
                faults = [
                    *faults_in(advice.purpose.text, game, best, shares),
                    *faults_in(purpose_of(view, other).text, game, other),
                ]
                findings.note("Every sentence is true", not faults, f"{faults}\n{shown}")
                for test, passes in fit_of(advice, game, shares):
                    findings.note(test, passes, shown)
                move = best if follows_hints else move
            for card in move:
                game.move(card)
        mistakes = [each for each in review_seat(game.table, 0, totals) if each.is_mistake]
        if follows_hints:
            findings.note("Following the hints is no mistake", not mistakes, str(mistakes))
        findings.note_mistakes(mistakes)
    return findings


def review_more(findings: Findings, rules: Rules, reviews: int, seed: int) -> None:
    """Hands with no hints, in which seat 0 plays as `easy` or `medium`, until there are enough."""
    levels = [load_agent(name, rules) for name in ("medium", "easy")]
    for number, game in enumerate(hands_to_study(rules, seed + (1 << 20))):
        if len(findings.reviews) >= reviews:
            return
        totals = game.totals
        while not game.is_hand_over:
            game.move(levels[game.turn == 0 and number % 2].act(game.view()))
        findings.note_mistakes([it for it in review_seat(game.table, 0, totals) if it.is_mistake])


def describe(view: View) -> str:
    """What a player sees, and can remember."""
    info, seen = view.info_states()[0], {*view.hand, *(card for _, card in view.plays)}

    def by_suit(cards: Any) -> str:
        return card_names(sorted(cards, key=lambda card: (card % 4, card)))

    lines = [
        f"By seat (you, left, across, right): match totals {list(view.totals)}, "
        f"points this hand {info['points'].tolist()}",
        f"Your hand: {by_suit(view.hand)}",
    ]
    if not view.is_passing:
        trick = ", ".join(f"seat {seat} {card_names([card])}" for seat, card in view.trick)
        lines += [
            f"On the table: {trick or 'your lead'}",
            f"Still out: {by_suit({*range(52)} - seen)}",
        ]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description="Check hints and reviews over whole matches.")
    parser.add_argument("--hands", type=int, default=90)
    parser.add_argument("--reviews", type=int, default=30, help="The least number of mistakes.")
    parser.add_argument("--rules", default="maca-kizi")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", type=Path, help="Write 100 hints and 30 reviews, to be read.")
    options = parser.parse_args()
    findings = study(Rules.load(options.rules), options.hands, options.seed)
    review_more(findings, Rules.load(options.rules), options.reviews, options.seed)
    print(*findings.faults, sep="\n\n")
    for test, counts in findings.tests.items():
        print(f"{counts[False]:4} of {counts.total():5,} fail: {test}")
    if options.show:
        kinds = ("Hint", findings.hints, 100), ("Review", findings.reviews, 30)
        blocks = (
            f"## {kind} {number}\n\n```text\n{text}\n```\n"
            for kind, texts, most in kinds
            for number, text in enumerate(random.Random(0).sample(texts, min(most, len(texts))), 1)
        )
        options.show.write_text("\n".join(blocks), "utf-8")


if __name__ == "__main__":
    main()
