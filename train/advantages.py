"""Generalised advantage estimation for a self-play loop of your own over `BatchEnv`.

Four seats take turns at a table, and a move can pay any of them. So the step after a seat's move
is usually a rival's, and the usual GAE loop would mix their values and rewards. Here each seat
has a trajectory of its own, from one of its decisions to the next.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from kafa.configs.errors import BadInput
from kafa.envs.cards import NUM_SEATS


class Advantages(NamedTuple):
    """Each is (T, N): a tensor on the device of `values` if that is one, or else an array."""

    advantages: Any
    returns: Any
    """The critic's targets: `advantages + values`."""
    valid: Any
    """The steps to learn from. At the others, the advantage is zero."""


def seat_advantages(
    seats: Any,
    values: Any,
    rewards: Any,
    dones: Any,
    *,
    gamma: float = 1.0,
    gae_lambda: float = 0.95,
    is_decision: Any = None,
) -> Advantages:
    """GAE for T steps at N tables, along each seat's own decisions.

    Row `t` holds what stood before move `t`, and what `env.step` returned for it:

    - `seats` (T, N): the seat that moved.
    - `values` (T, N): the critic's value, for that seat, of the position in which it moved.
    - `rewards` (T, N, 4) and `dones` (T, N): the `rewards` and `done` that followed the move.
    - `is_decision` (T, N): False at moves to pass over, such as forced ones or an opponent's.

    A decision's reward is all that its seat is paid until its next one, and `gamma` discounts once
    a decision. If the steps end in mid-episode, each seat's last decision has no known outcome:
    it is not `valid`, and the earlier ones bootstrap from its value.
    """
    device = _device_of(values)
    seats, values = _as_array(seats, np.int64), _as_array(values, np.float32)
    rewards, dones = _as_array(rewards, np.float32), _as_array(dones, np.bool_)
    is_decision = np.ones_like(dones) if is_decision is None else _as_array(is_decision, np.bool_)
    _check_shapes(seats, values=values, rewards=rewards, dones=dones, is_decision=is_decision)

    advantages, valid = np.zeros_like(values), np.zeros_like(dones)
    # By table and seat: what it is paid until its next decision, and how that one stands.
    reward, next_value, next_advantage = np.zeros((3, *rewards.shape[1:]), np.float32)
    has_outcome = np.zeros(reward.shape, np.bool_)
    for t in reversed(range(len(seats))):
        ended = dones[t]
        reward[ended] = next_value[ended] = next_advantage[ended] = 0
        has_outcome[ended] = True
        reward += rewards[t]

        tables = np.flatnonzero(is_decision[t])
        mover, value = (tables, seats[t, tables]), values[t, tables]
        td_error = reward[mover] + gamma * next_value[mover] - value
        advantage = (td_error + gamma * gae_lambda * next_advantage[mover]) * has_outcome[mover]
        advantages[t, tables], valid[t, tables] = advantage, has_outcome[mover]
        reward[mover], next_value[mover], next_advantage[mover] = 0, value, advantage
        has_outcome[mover] = True

    results = advantages, advantages + values, valid
    if device is None:
        return Advantages(*results)
    return Advantages(*(torch.from_numpy(result).to(device) for result in results))


def _device_of(steps: Any) -> torch.device | None:
    first = steps[0] if isinstance(steps, list | tuple) and steps else steps
    return first.device if isinstance(first, torch.Tensor) else None


def _as_array(steps: Any, dtype: type[np.generic]) -> NDArray[Any]:
    """From an array, a tensor, or a list with one of either for each step."""
    if isinstance(steps, list | tuple):
        steps = [_as_array(step, dtype) for step in steps]
    elif isinstance(steps, torch.Tensor):
        steps = steps.detach().cpu().float().numpy()
    return np.asarray(steps, dtype)


def _check_shapes(seats: NDArray[Any], **others: NDArray[Any]) -> None:
    if seats.ndim != 2 or ((seats < 0) | (seats >= NUM_SEATS)).any():
        raise BadInput(f"seats must be (steps, tables) of 0 to 3; its shape is {seats.shape}.")
    for name, array in others.items():
        wanted = (*seats.shape, NUM_SEATS) if name == "rewards" else seats.shape
        if array.shape != wanted:
            raise BadInput(f"{name} must be of shape {wanted}, to match seats, not {array.shape}.")
