"""Plays one hand at every table, on the model's device, and keeps the learner's decisions."""

from collections.abc import Iterable
from itertools import count as count_up

import numpy as np
import torch
from torch import Tensor

from kafa.agents.baselines import duck_card
from kafa.agents.heuristic.agent import heuristic_card
from kafa.envs.cards import Card
from kafa.envs.engine.cardsets import count, nth_card
from kafa.envs.engine.hand import apply_card
from kafa.envs.engine.kernels import lean_kernel
from kafa.envs.engine.randomness import Key, derive, pick
from kafa.envs.engine.table import HAND_OVER, TABLE, Indices, Sight, Sights, Tables, conceal
from kafa.envs.running.play_out import Seating, play_to_a_choice
from kafa.train.on_device.launching import Records, RowKernel, to_device, to_host
from kafa.train.on_device.positions import DevicePositions, judge
from kafa.train.ppo.actor_critic import ActorCritic
from kafa.train.ppo.rollout import LEARNER, Decisions, Rollout
from kafa.train.recipe import OPPONENTS_ON_DEVICE

_KINDS = {name: kind for kind, name in enumerate(OPPONENTS_ON_DEVICE, LEARNER + 1)}
_SHOOTER, _DUCK, _RANDOM = _KINDS["shooter"], _KINDS["duck"], _KINDS["random"]
_NO_SLOT = -1
_KEPT_ON_HOST = ("turn", "phase")


@torch.no_grad()
def play_hands(
    model: ActorCritic, opponents: Iterable[str], seating: Seating, tables: Tables, key: Key
) -> tuple[Rollout, DevicePositions]:
    """As `play_episodes`, but the decisions' whole tables stay on the device.

    The learner's cards are drawn by torch's generator, which the caller seeds.
    """
    device = model.device
    kind_of = np.array([LEARNER, *(_KINDS[name.strip().lower()] for name in opponents)])
    kinds, playing = torch.from_numpy(kind_of[seating]).to(device), to_device(tables, device)
    sights = Records(torch.empty_like(playing), TABLE)
    chosen = playing.new_full((len(tables),), _NO_SLOT)
    is_waiting = torch.empty_like(chosen)
    rounds: list[tuple[Tensor, ...]] = []
    for round in count_up():
        _move_on(Records(playing, TABLE), chosen, kinds, derive(key, round), sights, is_waiting)
        if not len(rows := is_waiting.nonzero().squeeze(1)):
            break
        before = playing.index_select(0, rows)
        logits, values = judge(model, before)
        # The largest of the logits plus Gumbel noise is a draw from their softmax.
        slots = (logits - torch.empty_like(logits).exponential_().log()).argmax(1)
        log_probabilities = logits.log_softmax(1).gather(1, slots[:, None]).squeeze(1)
        chosen.index_copy_(0, rows, slots)
        rounds.append((before, rows, slots, log_probabilities, values))
    before, *columns = (torch.cat(parts) for parts in zip(*rounds, strict=True))
    decisions = Decisions(_turns_and_phases(before), *(part.cpu().numpy() for part in columns))
    return Rollout(decisions, to_host(playing)), DevicePositions(before)


def _turns_and_phases(tables: Tensor) -> Tables:
    assert TABLE.fields is not None
    columns = tables.view(torch.int8)[:, [TABLE.fields[name][1] for name in _KEPT_ON_HOST]]
    record = np.dtype([(name, np.int8) for name in _KEPT_ON_HOST])
    return columns.contiguous().cpu().numpy().view(record).ravel()


@RowKernel
def _move_on(
    row: int,
    tables: Tables,
    chosen: Indices,
    kinds: Seating,
    key: Key,
    sights: Sights,
    is_waiting: Indices,
) -> None:
    """Play the learner's chosen card, and go on until it has a real choice or the hand is over."""
    table, draw = tables[row], derive(key, row)
    if chosen[row] != _NO_SLOT:
        apply_card(table, nth_card(table.legal, chosen[row]))
        chosen[row] = _NO_SLOT
    while True:
        play_to_a_choice(table, True)
        if table.phase == HAND_OVER or kinds[row, table.turn] == LEARNER:
            break
        sights[row], draw = table, derive(draw, 0)
        conceal(sights[row], table.turn)
        apply_card(table, _opponents_card(sights[row], kinds[row, table.turn], draw))
    is_waiting[row] = table.phase != HAND_OVER


@lean_kernel
def _opponents_card(sight: Sight, kind: int, draw: Key) -> Card:
    if kind == _RANDOM:
        return nth_card(sight.legal, pick(draw, count(sight.legal)))
    return duck_card(sight) if kind == _DUCK else heuristic_card(sight, kind == _SHOOTER)
