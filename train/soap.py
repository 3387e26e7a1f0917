"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each weight matrix's gradients."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_REFRESH_EVERY = 40
_REFRESH_EVERY_ON_GPU = 200  # There a basis takes as long as on a CPU, and a step far less.
_COVARIANCE_EVERY = 2
_COVARIANCE_DECAY = 0.98
_LONGEST_SIDE = 2_048  # A basis costs the cube of its side.


class Soap(torch.optim.Optimizer):
    """Every piece of state is a tensor, so that safetensors can hold it.

    Plain Adam is given to all but matrices, to those in `plain`, and to the very large.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor] | Iterable[dict[str, Any]],
        lr: float,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0.0,
        plain: Iterable[Tensor] = (),
    ) -> None:
        self._plain = set(plain)
        super().__init__(parameters, {"lr": lr, "betas": betas, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    self._update(weight, weight.grad, group)

    def _update(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[weight]
        if not state:
            is_small_matrix = weight.ndim == 2 and max(weight.shape) <= _LONGEST_SIDE
            state.update(_first_state(weight, is_small_matrix and weight not in self._plain))
        is_rotated = "rows_basis" in state
        steps = int(state["step"].add_(1))
        if is_rotated:
            _track_basis(state, gradient, steps)
            gradient = state["rows_basis"].T @ gradient @ state["columns_basis"]

        first, second = group["betas"]
        state["mean"].lerp_(gradient, 1 - first)
        state["square"].mul_(second).addcmul_(gradient, gradient, value=1 - second)
        direction = state["mean"] / state["square"].sqrt().add_(1e-8)

        if is_rotated:
            direction = state["rows_basis"] @ direction @ state["columns_basis"].T
        if weight.ndim >= 2:
            weight.mul_(1 - group["lr"] * group["weight_decay"])
        unbiased = (1 - second**steps) ** 0.5 / (1 - first**steps)
        weight.sub_(direction, alpha=group["lr"] * unbiased)


def _first_state(weight: Tensor, is_rotated: bool) -> dict[str, Tensor]:
    state = {
        "step": torch.zeros((), dtype=torch.float64),
        "mean": torch.zeros_like(weight),
        "square": torch.zeros_like(weight),
    }
    if is_rotated:
        for side, size in zip(("rows", "columns"), weight.shape, strict=True):
            state[f"{side}_covariance"] = weight.new_zeros(size, size)
            state[f"{side}_basis"] = torch.eye(size, device=weight.device)
    return state


def _track_basis(state: dict[str, Tensor], gradient: Tensor, steps: int) -> None:
    if steps % _COVARIANCE_EVERY == 0:
        state["rows_covariance"].addmm_(gradient, gradient.T, beta=_COVARIANCE_DECAY)
        state["columns_covariance"].addmm_(gradient.T, gradient, beta=_COVARIANCE_DECAY)
    if steps % (_REFRESH_EVERY_ON_GPU if gradient.is_cuda else _REFRESH_EVERY) != _COVARIANCE_EVERY:
        return
    turns = []
    for side in ("rows", "columns"):
        # Double precision: float32 can fail to converge on the zero rows of dead units.
        basis = torch.linalg.eigh(state[f"{side}_covariance"].double()).eigenvectors.float()
        turns.append(basis.T @ state[f"{side}_basis"])
        state[f"{side}_basis"] = basis.contiguous()
    rows, columns = turns
    state["mean"] = rows @ state["mean"] @ columns.T
    state["square"] = rows.square() @ state["square"] @ columns.square().T
