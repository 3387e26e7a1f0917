"""The sizes of a policy network. They stand apart so that reading a recipe needs no torch."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

_Width = Annotated[int, Field(strict=True, ge=4, le=2048)]


class NetworkShape(BaseModel):
    """The sizes that, with its weights, define a network."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    suit_width: _Width = 64
    trunk_width: _Width = 128
    trunk_blocks: Annotated[int, Field(strict=True, ge=0, le=16)] = 1
    card_width: _Width = 64
    critic_width: _Width = 64
