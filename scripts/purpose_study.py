"""Checks the table's hints and reviews over whole matches. docs/advice.md has the figures.

    python scripts/purpose_study.py --hands 200 --hints 500

The person follows every hint, against three `medium`. Each hint's sentences are read back from
their English text, and every claim in them is tested against the cards as they truly lie, with no
code of kafa.agents.purpose. So are the sentences for a random other move, since any agent's move
gets a purpose. Each finished hand is then reviewed, which should find no mistake.
"""

import argparse
import random
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import count, product
from typing import Any

from kafa.agents import load_agent
from kafa.agents.advice import after_passing
from kafa.agents.purpose import purpose_of
from kafa.envs import Game, Rules
from kafa.envs.cards import parse_card
from kafa.play.coaching import ADVICE_SEED, hint, review
from kafa.play.match import HUMAN, Match, Phase

QUEEN, JACK, ACE_OF_HEARTS, TEN = map(parse_card, ["QS", "JD", "AH", "TC"])
HEARTS, SPADES = 2, 3
SUITS = ["club", "diamond", "heart", "spade"]
RIVALS = ["the player on your left", "the player across", "the player on your right"]
CARD = r"(?:10|[2-9JQKA])[♣♦♥♠]"
BLANKS = {
    "cards": rf"{CARD}(?:, {CARD})?(?: and {CARD})?",
    "top": CARD,
    "suit": "|".join(SUITS),
    "led": "|".join(SUITS),
    "who": "|".join(RIVALS),
    "n": r"\d+",
    "of": r"\d+",
    "points": r"1 point|(?!1 )\d+ points",
}


def _pattern(template: str) -> re.Pattern[str]:
    pieces = re.split(r"\{(\w+)\}", template)
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = [f"(?P<{name}>{BLANKS[name]})" for name in pieces[1::2]]
    return re.compile("".join(pieces) + " ?")


PHRASES = tomllib.loads((files("kafa.agents") / "purposes.toml").read_text("utf-8"))
PATTERNS = {code: _pattern(texts["en"]) for code, texts in PHRASES.items() if code != "words"}


class Sentence:
    """What one sentence says, beside the whole table with every card face up."""

    def __init__(self, game: Game, move: list[int], blanks: dict[str, str]) -> None:
        view, self.blanks = game.view(), blanks
        self.rules, self.seat, self.legal, self.hands = (
            game.rules,
            view.seat,
            view.legal,
            game.hands,
        )
        self.cards = [parse_card(name) for name in re.findall(CARD, blanks["cards"])]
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
        self.who = (self.seat + 1 + RIVALS.index(blanks.get("who", RIVALS[0]))) % 4
        self.n = int((blanks.get("n") or blanks.get("points", "0")).split()[0])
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
        right = {"suit": SUITS[self.suit]}
        if self.trick:
            right["led"] = SUITS[self.trick[0][1] % 4]
        top_is_right = (
            "top" not in self.blanks or parse_card(self.blanks["top"]) == _best(self.trick)[1]
        )
        is_one_suit = "suit" not in self.blanks or all(c % 4 == self.suit for c in self.cards)
        return (
            top_is_right
            and is_one_suit
            and all(self.blanks.get(k, v) == v for k, v in right.items())
        )

    # A sentence that praises a high or a low card must not fit another of its suit better.

    def is_top(self) -> bool:
        return not any(
            self.card < rival < own != QUEEN for own in self.mine for rival in self.higher
        )

    def is_bottom(self) -> bool:
        return not any(own < rival for own in self.mine for rival in self.lower)

    def sheds(self) -> bool:
        return self.is_top() and bool(self.lower)

    def leads(self) -> bool:
        return not self.trick

    def discards(self) -> bool:
        return bool(self.trick) and all(card % 4 != self.pot[0] % 4 for card in self.legal)

    def ducks(self) -> bool:
        return self.is_beaten() and not self.discards()

    def wins(self) -> bool:
        return self.takers() == {self.seat}

    def is_threat(self) -> bool:
        return self.rules.moon != "none" and self.scorers == {self.who}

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
    "shoot_moon": lambda s: (
        s.rules.moon != "none"
        and s.scorers <= {s.seat}
        and (s.wins() or not any(map(_is_penalty, s.pot)))
    ),
    "stop_moon": lambda s: s.is_threat() and _is_penalty(s.card) and s.who not in s.takers(),
    "block_moon": lambda s: (
        s.is_threat() and any(map(_is_penalty, s.pot)) and not s.is_beaten() and s.is_top()
    ),
    "guard_moon": lambda s: s.is_threat() and any(c % 4 == HEARTS and c >= TEN for c in s.kept),
    "allow_moon": lambda s: (
        s.is_threat() and s.is_beaten() and s.totals[s.who] >= s.rules.match_points
    ),
    "spare": lambda s: (
        s.lead_over_the_rest() < 0 and not s.ends_match(s.card) and any(map(s.ends_match, s.legal))
    ),
    "end_match": lambda s: s.lead_over_the_rest() > 0 and s.ends_match(s.card),
    "take_jack": lambda s: JACK in s.pot and not s.is_beaten() and s.n == -s.rules.jack_points,
    "drop_queen": lambda s: s.card == QUEEN and s.seat not in s.takers(),
    "empty_suit": lambda s: not s.mine and s.higher + s.lower,
    "shorten_suit": lambda s: len(s.mine) == s.n in (1, 2),
    "keep_low": lambda s: min(s.mine) < s.card,
    "shed_high": Sentence.sheds,
    "take_lead": lambda s: s.wins() and not s.cost(s.pot),
    "take_points": lambda s: s.wins() and s.cost(s.pot) == s.n > 0,
    "duck": Sentence.ducks,
    "duck_high": lambda s: s.ducks() and s.card == max(filter(s.is_beaten, s.legal)) > min(s.legal),
    "win_safely": lambda s: len(s.trick) == 3 and not s.cost(s.pot) and s.sheds(),
    "win_first_trick": lambda s: s.is_first_trick and s.rules.clean_first_trick and s.sheds(),
    "win_anyway": lambda s: all(s.takers(card) == {s.seat} for card in s.legal) and s.is_top(),
    "pay_now": lambda s: s.wins() and s.cost(s.pot) == s.n > 0 and s.sheds(),
    "play_low": lambda s: (
        not any(map(s.is_beaten, s.legal)) and len(s.trick) < 3 and s.higher and s.is_bottom()
    ),
    "stay_under_queen": lambda s: s.suit == SPADES and QUEEN in s.higher and not s.discards(),
    "keep_queen": lambda s: (
        QUEEN in s.kept and not s.is_beaten(QUEEN) and s.n == s.rules.queen_points
    ),
    "discard_high_spade": lambda s: s.discards() and s.suit == SPADES and QUEEN in s.lower,
    "discard_high": lambda s: s.discards() and s.card >= TEN and s.sheds(),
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
        and int(s.blanks["of"]) == len(s.higher + s.lower)
    ),
    "offer_lead": lambda s: s.leads() and s.is_bottom() and s.higher,
    "lead_high": lambda s: s.leads() and s.sheds() and len(s.higher + s.lower) == s.n > 6,
    "keep_lead": lambda s: s.leads() and s.wins(),
    "pass_for_moon": lambda s: (
        s.rules.moon != "none" and max(s.cards) < TEN and sum(c >= TEN for c in s.kept) >= 5
    ),
    "pass_queen": lambda s: s.cards == [QUEEN] and s.n == s.rules.queen_points,
    "pass_high_spades": lambda s: all(card % 4 == SPADES and card > QUEEN for card in s.cards),
    "pass_suit": lambda s: not s.mine,
    "pass_high": lambda s: min(s.cards) >= TEN,
    "pass_heart": lambda s: ACE_OF_HEARTS in s.kept and s.rules.moon != "none",
    "pass_opening": lambda s: s.cards == [0] and s.mine and not s.rules.lead_any_club,
    "pass_shorten": lambda s: len(s.mine) == s.n in (1, 2),
    "pass_keep_low": lambda s: min(s.mine) < min(s.cards),
    "pass_spare": lambda s: len(s.mine) == s.n > 2,
}


def faults_in(text: str, game: Game, move: list[int]) -> Iterator[str]:
    """What is wrong with a purpose's English `text`, for this move of the seat to act."""
    named, rest = [], text
    while rest:
        found = [(code, match) for code, form in PATTERNS.items() if (match := form.match(rest))]
        if len(found) != 1:
            yield f"Cannot be read: {rest}"
            return
        ((code, match),) = found
        sentence, rest = Sentence(game, move, match.groupdict()), rest[match.end() :]
        named += sentence.cards
        if not (sentence.blanks_are_right() and CLAIMS[code](sentence)):
            yield f"False: {match[0]}"
    if sorted(named) != sorted(move):
        yield f"Not about the move: {text}"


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
    hints: list[dict[str, Any]] = field(default_factory=list)
    """Those with a real choice."""
    faults: list[str] = field(default_factory=list)
    mistakes: list[dict[str, Any]] = field(default_factory=list)


def study(rules: Rules, hands: int, hints: int, seed: int = 0) -> Findings:
    """After so many `hints` the expert is asked for its move alone, which is far quicker."""
    adviser, rivals = load_agent("expert", rules, ADVICE_SEED), [load_agent("medium", rules)] * 3
    findings, chance, numbers = Findings(), random.Random(seed), count()
    match = None
    for _ in range(hands):
        if match is None or match.phase == Phase.MATCH_OVER:
            keys = chance.getrandbits(60), chance.getrandbits(60)
            match = Match(rules, ["medium"] * 3, next(numbers), *keys)
        else:
            match.next_hand(match.step)
        while not match.game.is_hand_over:
            if match.phase == Phase.WAIT:
                match.advance(match.step, rivals)
                continue
            view = match.game.view(HUMAN)
            best = [adviser.act(view)] if len(findings.hints) >= hints else []
            while best and view.is_passing and len(best) < 3:
                best.append(adviser.act(after_passing(view, best)))
            if not best:
                answer = hint(adviser, view)
                best = [parse_card(name) for name in answer["best"]]
                findings.hints += [answer] * (len(view.legal) > 1)
                findings.faults += faults_in(answer["purpose"]["text"], match.game, best)
                findings.faults += faults_in_figures(answer)
            for move in (best, chance.sample(view.legal, len(best))):
                findings.faults += faults_in(purpose_of(view, move).text, match.game, move)
            if view.is_passing:
                match.pass_cards(match.step, best, rivals)
            else:
                match.play_card(match.step, best[0])
        # The review is not told of the hints: it must agree with them by itself.
        findings.mistakes += review(match, {}, len(match.sheet))["mistakes"]
    return findings


def main() -> None:
    parser = argparse.ArgumentParser(description="Check hints and reviews over whole matches.")
    parser.add_argument("--hands", type=int, default=200)
    parser.add_argument("--hints", type=int, default=500)
    parser.add_argument("--rules", default="maca-kizi")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    findings = study(Rules.load(options.rules), options.hands, options.hints, options.seed)
    for code, times in Counter(each["purpose"]["code"] for each in findings.hints).most_common():
        print(f"{times:5}  {code}")
    print(*findings.faults, *findings.mistakes, sep="\n")
    print(
        f"{len(findings.hints):,} hints with a choice: {len(findings.faults)} faults. "
        f"{options.hands} hands reviewed: {len(findings.mistakes)} mistakes."
    )


if __name__ == "__main__":
    main()
