"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each weight matrix's gradients."""

from collections.abc import Callable
from inspect import unwrap
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

_BASIS_EVERY = 40  # Steps between eigendecompositions.
_BASIS_EVERY_ON_GPU = 200  # There one takes as long as on a CPU, and a step far less.
_COVARIANCE_EVERY = 2
_COVARIANCE_DECAY = 0.98
_LONGEST_SIDE = 2_048  # An eigendecomposition costs the cube of its side.
_EPSILON = 1e-8
_SIDES = ("rows", "columns")


class Soap(torch.optim.Optimizer):
    """Use it as you would `AdamW`: `Soap(net.parameters(), lr=6e-3)`.

    Matrices of up to 2,048 a side are preconditioned, and every other parameter gets plain Adam.
    So does a parameter group with `"precondition": False`. Give embeddings that, or else rows that
    were never looked up will move. Weight decay is decoupled, and spares biases and other vectors.
    """

    # torch guards these against its compiler, and takes over a second to import the guard.
    add_param_group = unwrap(torch.optim.Optimizer.add_param_group)
    state_dict = unwrap(torch.optim.Optimizer.state_dict)
    load_state_dict = unwrap(torch.optim.Optimizer.load_state_dict)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 3e-3,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0.0,
        precondition: bool = True,
    ) -> None:
        if not (lr >= 0 and weight_decay >= 0):
            raise ValueError(f"lr and weight_decay are from 0 up, not {lr} and {weight_decay}.")
        if not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"Each of the betas is at least 0 and below 1, unlike {betas}.")
        defaults = {"lr": lr, "betas": betas, "weight_decay": weight_decay}
        super().__init__(params, defaults | {"precondition": precondition})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    self._update(weight, weight.grad.to_dense(), group)
        return loss

    def _update(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[weight]
        if not state:
            is_small_matrix = weight.ndim == 2 and max(weight.shape) <= _LONGEST_SIDE
            state.update(_initial_state(weight, is_small_matrix and group["precondition"]))
        is_preconditioned = "rows_basis" in state
        steps = int(state["step"].add_(1))
        if is_preconditioned:
            _update_basis(state, gradient, steps)
            gradient = state["rows_basis"].T @ gradient @ state["columns_basis"]

        beta1, beta2 = group["betas"]
        state["mean"].lerp_(gradient, 1 - beta1)
        state["square"].mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
        direction = state["mean"] / state["square"].sqrt().add_(_EPSILON)

        if is_preconditioned:
            direction = state["rows_basis"] @ direction @ state["columns_basis"].T
        if weight.ndim >= 2:
            weight.mul_(1 - group["lr"] * group["weight_decay"])
        bias_correction = (1 - beta2**steps) ** 0.5 / (1 - beta1**steps)
        weight.sub_(direction, alpha=group["lr"] * bias_correction)


def _initial_state(weight: Tensor, is_preconditioned: bool) -> dict[str, Tensor]:
    """All tensors, so that safetensors can hold it. `mean` and `square` are Adam's moments."""
    state = {
        "step": torch.zeros((), dtype=torch.float64),
        "mean": torch.zeros_like(weight),
        "square": torch.zeros_like(weight),
    }
    if is_preconditioned:
        for side, size in zip(_SIDES, weight.shape, strict=True):
            state[f"{side}_covariance"] = weight.new_zeros(size, size)
            state[f"{side}_basis"] = torch.eye(size, dtype=weight.dtype, device=weight.device)
    return state


def _update_basis(state: dict[str, Tensor], gradient: Tensor, steps: int) -> None:
    """Track G Gᵀ and Gᵀ G. Now and then, move Adam's moments into their new eigenvectors."""
    if steps % _COVARIANCE_EVERY == 0:
        state["rows_covariance"].addmm_(gradient, gradient.T, beta=_COVARIANCE_DECAY)
        state["columns_covariance"].addmm_(gradient.T, gradient, beta=_COVARIANCE_DECAY)
    if steps % (_BASIS_EVERY_ON_GPU if gradient.is_cuda else _BASIS_EVERY) != _COVARIANCE_EVERY:
        return
    rotations = []
    for side in _SIDES:
        # Double precision: float32 can fail to converge on the zero rows of dead units.
        basis = torch.linalg.eigh(state[f"{side}_covariance"].double()).eigenvectors.to(gradient)
        rotations.append(basis.T @ state[f"{side}_basis"])
        state[f"{side}_basis"] = basis.contiguous()
    rows, columns = rotations
    state["mean"] = rows @ state["mean"] @ columns.T
    state["square"] = rows.square() @ state["square"] @ columns.square().T
