"""The render modes. A spectator sees every hand."""

import warnings
from typing import Any

from kafa.configs.errors import choose
from kafa.configs.extras import require_extra
from kafa.envs.cards import SUIT_LETTERS, SUIT_SYMBOLS
from kafa.envs.render.text import describe_table

RENDER_MODES = ("ansi", "human", "rgb_array")
RENDER_FPS = 2


def check_render_mode(mode: str | None) -> str | None:
    return None if mode is None else choose("render mode", mode, RENDER_MODES)


def render_table(table: Any, mode: str | None) -> Any:
    """A table record as text or as a picture; "human" prints the text."""
    if mode == "rgb_array":
        # Checked only now, since SB3 asks for this mode whether or not it will render.
        require_extra("render", "Rendering as rgb_array", "PIL")
        from kafa.envs.render.picture import draw_table

        return draw_table(table)
    if mode == "ansi":
        return describe_table(table)
    if mode == "human":
        _print_anywhere(describe_table(table) + "\n")
    else:
        warnings.warn("render() does nothing without a render_mode.", stacklevel=3)
    return None


def _print_anywhere(text: str) -> None:
    try:
        print(text)
    except UnicodeEncodeError:  # A Windows pipe, say, has no suit symbols.
        print(text.translate(str.maketrans(SUIT_SYMBOLS, SUIT_LETTERS)))
