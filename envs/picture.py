"""Draws the table as a picture. Suits are shapes and the font is Pillow's own."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from kafa.envs.cards import CLUBS, DIAMONDS, HEARTS, NUM_SUITS, RANK_LETTERS, Card, Seat, Suit

Point = tuple[float, float]

WIDTH, HEIGHT = 960, 640  # Video encoders want multiples of 16.
CARD_WIDTH, CARD_HEIGHT = 60, 84
# Shapes are drawn this much larger and then shrunk, which smooths their edges.
_OVERSAMPLING = 4
_FAN_STEP = 22
_LIFT = 14

_ROOM, _RIM, _FELT, _PLATE = "#16202a", "#5b3a1e", "#1e6b45", "#12402a"
_PAPER, _DIMMED, _EDGE = "#fdfcf7", "#c4c9c2", "#3a3f3c"
_RED, _BLACK, _GOLD = "#c8202f", "#1b1b1f", "#f4c542"

# By seat: clockwise from the bottom.
_HAND_CENTRES = ((480, 520), (200, 320), (480, 152), (760, 320))
_PLATE_CENTRES = ((480, 586), (200, 386), (480, 74), (760, 386))
_TRICK_CENTRES = ((480, 378), (412, 332), (480, 286), (548, 332))


class SeatPicture(NamedTuple):
    label: str
    is_to_act: bool
    cards: list[Card]
    dimmed: list[Card]
    lifted: list[Card]


def draw_table(
    headline: str, seats: list[SeatPicture], trick: list[tuple[Seat, Card]], winning_card: Card
) -> NDArray[np.uint8]:
    """A (640, 960, 3) array."""
    image = _empty_table().copy()
    draw = ImageDraw.Draw(image)
    draw.text((WIDTH / 2, 18), headline, _PAPER, _font(18), anchor="mm")
    for seat, shown in enumerate(seats):
        _draw_hand(image, seat, shown)
        _draw_plate(draw, seat, shown)
    for seat, card in trick:
        x, y = _TRICK_CENTRES[seat]
        if card == winning_card:
            across, down = CARD_WIDTH / 2 + 3, CARD_HEIGHT / 2 + 3
            draw.rounded_rectangle((x - across, y - down, x + across - 1, y + down - 1), 8, _GOLD)
        _lay(image, _card_face(card, _PAPER), (x, y))
    return np.array(image)


def _draw_hand(image: Image.Image, seat: Seat, shown: SeatPicture) -> None:
    x, y = _HAND_CENTRES[seat]
    for place, card in enumerate(shown.cards):
        across = (place - (len(shown.cards) - 1) / 2) * _FAN_STEP
        face = _card_face(card, _DIMMED if card in shown.dimmed else _PAPER)
        _lay(image, face, (x + across, y - _LIFT * (card in shown.lifted)))


def _draw_plate(draw: ImageDraw.ImageDraw, seat: Seat, shown: SeatPicture) -> None:
    x, y = _PLATE_CENTRES[seat]
    text, font = shown.label, _font(16)
    across = font.getlength(text) / 2 + 12
    paper, ink = (_GOLD, _BLACK) if shown.is_to_act else (_PLATE, _PAPER)
    draw.rounded_rectangle((x - across, y - 13, x + across, y + 13), 13, paper)
    draw.text((x, y), text, ink, font, anchor="mm")


def _lay(image: Image.Image, face: Image.Image, centre: Point) -> None:
    corner = round(centre[0] - CARD_WIDTH / 2), round(centre[1] - CARD_HEIGHT / 2)
    image.paste(face, corner, face)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@cache
def _empty_table() -> Image.Image:
    scale = _OVERSAMPLING
    image = Image.new("RGB", (WIDTH * scale, HEIGHT * scale), _ROOM)
    draw = ImageDraw.Draw(image)
    outline = (8 * scale, 36 * scale, (WIDTH - 8) * scale, (HEIGHT - 12) * scale)
    draw.rounded_rectangle(outline, 150 * scale, _FELT, _RIM, 14 * scale)
    return image.reduce(scale)


@cache
def _card_face(card: Card, paper: str) -> Image.Image:
    rank, suit = divmod(card, NUM_SUITS)
    ink, scale = _RED if suit in (DIAMONDS, HEARTS) else _BLACK, _OVERSAMPLING
    image = Image.new("RGBA", (CARD_WIDTH * scale, CARD_HEIGHT * scale))
    draw = ImageDraw.Draw(image)
    draw.rounded_rectangle((0, 0, image.width, image.height), 6 * scale, paper, _EDGE, scale)
    label = RANK_LETTERS[rank].replace("T", "10")
    font = _font((16 if label == "10" else 18) * scale)
    draw.text((11.5 * scale, 13 * scale), label, ink, font, "mm", stroke_width=2, stroke_fill=ink)
    for x, y, radius in ((11.5, 32, 7), (39, 53, 15)):
        for shape in _suit_shapes(suit):
            points = [((x + u * radius) * scale, (y + v * radius) * scale) for u, v in shape]
            draw.polygon(points, ink)
    return image.reduce(scale)


def _suit_shapes(suit: Suit) -> list[list[Point]]:
    """A suit's symbol as polygons within the square from -1 to 1, with y downwards."""
    angles = [math.tau * step / 64 for step in range(64)]
    heart = [(math.sin(angle) ** 3, _heart_height(angle)) for angle in angles]
    stem: list[Point] = [(0, -0.2), (0.12, 0.65), (0.4, 1), (-0.4, 1), (-0.12, 0.65)]
    if suit == HEARTS:
        return [heart]
    if suit == DIAMONDS:
        return [[(0, -1.05), (0.8, 0), (0, 1.05), (-0.8, 0)]]
    if suit == CLUBS:
        leaves = [
            [(x + 0.46 * math.cos(angle), y + 0.46 * math.sin(angle)) for angle in angles]
            for x, y in ((0, -0.54), (-0.52, 0.2), (0.52, 0.2))
        ]
        return [*leaves, stem, [(0, -0.5), (0.4, 0.2), (-0.4, 0.2)]]
    return [[(0.92 * x, -0.85 * y - 0.2) for x, y in heart], stem]


def _heart_height(angle: float) -> float:
    waves = sum(size * math.cos(n * angle) for n, size in enumerate((13, -5, -2, -1), start=1))
    return -(waves + 2.5) / 14.5
