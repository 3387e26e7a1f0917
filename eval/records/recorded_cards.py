"""The cards of a recorded hand, in all the ways that logs spell them."""

import re
from typing import Any

from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import CARD_NAMES, HAND_SIZE, NUM_SEATS, PASS_SIZE, card_name, parse_card
from kafa.envs.engine.table import HOLD

_COMMON_SPELLINGS = {
    spelling: card
    for card, name in enumerate(CARD_NAMES)
    for spelling in (name, name.lower(), str(card))
}
_COMPASS = ("north", "east", "south", "west")
_SEAT_BY_NAME = {
    spelling: seat for seat, name in enumerate(_COMPASS) for spelling in (str(seat), name, name[0])
}

_RANK, _SUIT = "(?:10|[2-9TJQKA])", "[CDHS♣♦♥♠♧♢♡♤][\ufe0e\ufe0f]?"
_CARD = re.compile(_RANK + _SUIT, re.IGNORECASE)
_RUN_OF_CARDS = re.compile(f"(?:{_RANK}{_SUIT}){{2,}}", re.IGNORECASE)
_SEATED_PLAY = re.compile(
    rf"({'|'.join(_COMPASS)}|[0-3NESW])(?::(\S+)|[ =-]?({_RANK}{_SUIT})) ?", re.IGNORECASE
)
_SEPARATORS = str.maketrans(dict.fromkeys(",;/|()[]", " "))


class BadHand(BadInput):
    """Why a line is no legal hand, and at which move, counting from 1, if one is to blame."""

    def __init__(self, reason: str, move: int | None = None) -> None:
        super().__init__(reason)
        self.move = move


def words_of(cards: Any) -> list[Any]:
    """One word a card, from a list or from text such as `2C 3C`, `2C,3C` or `2C3C`."""
    if isinstance(cards, list):
        return cards
    if not isinstance(cards, str):
        raise BadHand(f"Cards are one text or a list, not {quote(cards)}.")
    words = cards.translate(_SEPARATORS).split()
    if max(map(len, words), default=0) <= len("10H"):
        return words
    runs = (_CARD.findall(word) if _RUN_OF_CARDS.fullmatch(word) else [word] for word in words)
    return [word for run in runs for word in run]


def read_cards(cards: Any, first_move: int | None = None) -> bytes:
    """Card ids. Without `first_move`, they belong to the deal."""
    words = words_of(cards)
    try:
        return bytes(map(_COMMON_SPELLINGS.__getitem__, words))
    except (KeyError, TypeError):
        pass
    ids = bytearray()
    for place, word in enumerate(words):
        try:
            ids.append(parse_card(word))
        except BadInput as error:
            if first_move is None:
                raise BadHand(f"In the deal, {error}") from None
            raise BadHand(str(error), first_move + place) from None
    return bytes(ids)


def read_deal(deal: list[Any]) -> bytes:
    hands = [read_cards(listed) for listed in deal]
    for seat, cards in enumerate(hands):
        if len(cards) != HAND_SIZE:
            raise BadHand(f"The deal gives seat {seat} {len(cards)} cards, not {HAND_SIZE}.")
    return b"".join(hands)


def read_passes(passes: list[Any], direction: int) -> bytes:
    if direction == HOLD:
        if any(passes):
            raise BadHand("No cards are passed when the direction is hold.", move=1)
        return b""
    moves = b""
    for seat in range(NUM_SEATS):
        move = len(moves) + 1
        cards = read_cards(passes[seat], move) if seat < len(passes) else b""
        if len(cards) != PASS_SIZE:
            raise BadHand(f"Seat {seat} passes {len(cards)} cards, not {PASS_SIZE}.", move)
        moves += cards
    return moves


def read_plays(plays: Any, first_move: int) -> tuple[bytes, bytes | None]:
    """The cards, and their seats if the plays name them: `0:2C`, `N2C` or `[0, "2C"]`."""
    words = words_of(plays)
    if words and isinstance(words[0], list | dict):
        pairs = [_pair(play, first_move + place) for place, play in enumerate(words)]
    elif _SEATED_PLAY.match(text := " ".join(map(str, words)).replace(": ", ":")):
        pairs = _pairs_in(text, first_move)
    else:
        return read_cards(words, first_move), None
    seats = bytearray()
    for place, (name, _) in enumerate(pairs):
        if (seat := _SEAT_BY_NAME.get(str(name).strip().lower())) is None:
            reason = f"A seat is 0 to 3, or N, E, S or W, not {quote(name)}."
            raise BadHand(reason, first_move + place)
        seats.append(seat)
    return read_cards([card for _, card in pairs], first_move), bytes(seats)


def _pair(play: Any, move: int) -> tuple[Any, Any]:
    if isinstance(play, dict) and play.keys() == {"seat", "card"}:
        return play["seat"], play["card"]
    if isinstance(play, list) and len(play) == 2:
        return play[0], play[1]
    raise BadHand(f'A play with its seat is a pair such as [0, "2C"], not {quote(play)}.', move)


def _pairs_in(text: str, first_move: int) -> list[tuple[Any, Any]]:
    pairs: list[tuple[Any, Any]] = []
    start = 0
    while start < len(text):
        if not (play := _SEATED_PLAY.match(text, start)):
            word = quote(text[start:].partition(" ")[0])
            reason = f"{word} is not a seat (0 to 3, or N, E, S or W) and a card, as 0:2C is."
            raise BadHand(reason, first_move + len(pairs))
        pairs.append((play[1], play[2] or play[3]))
        start = play.end()
    return pairs


def deal_from_plays(plays: bytes, seats: bytes | None, passes: bytes, direction: int) -> bytes:
    """A seat was dealt what it played or passed, less what it received."""
    if seats is None:
        raise BadHand("The deal is missing. Give it, or name each play's seat, as in 0:2C 1:JC.")
    hands: list[list[int]] = [[] for _ in range(NUM_SEATS)]
    for move, (seat, card) in enumerate(zip(seats, plays, strict=True), 1):
        if card in plays[: move - 1]:
            raise BadHand(f"{card_name(card)} is played twice.", len(passes) + move)
        hands[seat].append(card)
    for seat, hand in enumerate(hands):
        if len(hand) != HAND_SIZE:
            raise BadHand(f"Seat {seat} plays {len(hand)} cards, not {HAND_SIZE}.")
    for place, card in enumerate(passes):
        giver = place // PASS_SIZE
        receiver = (giver + direction) % NUM_SEATS
        if card in passes[:place]:
            raise BadHand(f"{card_name(card)} is passed twice.", place + 1)
        if card not in hands[receiver]:
            raise BadHand(
                f"Seat {giver} passes {card_name(card)} to seat {receiver}, "
                f"but seat {seats[plays.index(card)]} plays it.",
                place + 1,
            )
        hands[receiver].remove(card)
        hands[giver].append(card)
    return b"".join(bytes(sorted(hand)) for hand in hands)
