"""SOAP is an ordinary torch optimiser."""

import copy
import io

import pytest
import torch

from kafa.train import Soap


def test_soap_solves_a_badly_conditioned_problem_that_stalls_adam():
    generator = torch.Generator().manual_seed(0)
    mixing = torch.linalg.qr(torch.randn(8, 8, generator=generator)).Q
    inputs = torch.randn(256, 8, generator=generator) * torch.logspace(0, -2, 8) @ mixing
    targets = inputs @ torch.randn(8, 4, generator=generator)

    def final_loss(make_optimizer):
        weight = torch.zeros(8, 4, requires_grad=True)
        optimizer = make_optimizer([weight], lr=0.05)
        for step in range(1000):
            optimizer.param_groups[0]["lr"] = 0.05 * (1 - step / 1000)
            optimizer.zero_grad()
            loss = (inputs @ weight - targets).square().mean()
            loss.backward()
            optimizer.step()
        return loss.item()

    assert final_loss(Soap) < final_loss(torch.optim.Adam) / 10


def test_the_first_step_moves_each_weight_by_the_learning_rate_and_decays_only_matrices():
    matrix, bias = torch.ones(1, 2, requires_grad=True), torch.ones(2, requires_grad=True)
    matrix.grad, bias.grad = torch.tensor([[3.0, -0.5]]), torch.tensor([3.0, -0.5])
    Soap([matrix, bias], lr=0.1, weight_decay=0.5).step()
    assert matrix[0].tolist() == pytest.approx([0.85, 1.05])
    assert bias.tolist() == pytest.approx([0.9, 1.1])


def descend(optimizer, steps, scheduler=None):
    """Towards weights of 1. Gives the last loss."""
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]

    def closure():
        optimizer.zero_grad()
        loss = sum((weight - 1).square().sum() for weight in weights)
        loss.backward()
        return loss

    for _ in range(steps):
        loss = optimizer.step(closure)
        if scheduler:
            scheduler.step()
    return loss.item()


def random_weight(*shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(shape, generator=generator, dtype=dtype).requires_grad_()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(), (5,), (1, 5), (4, 3), (2, 3, 4), (2, 2, 3, 3), (2049, 2)])
def test_it_takes_any_shape_with_a_closure_and_a_scheduler(shape, dtype):
    weight = random_weight(*shape, dtype=dtype)
    optimizer = Soap([weight])
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.3, total_steps=150)
    assert descend(optimizer, 150, scheduler) < 1e-2 * weight.numel()


def test_a_saved_or_copied_optimiser_goes_on_as_the_original_does():
    original = Soap([weight := random_weight(4, 3)], lr=0.01)
    descend(original, 5)
    torch.save(original.state_dict(), saved := io.BytesIO())
    loaded = Soap([weight.detach().clone().requires_grad_()])
    loaded.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=True))
    assert descend(copy.deepcopy(original), 50) == descend(loaded, 50) == descend(original, 50)


@pytest.mark.parametrize("sparse", [False, True])
def test_without_preconditioning_an_embeddings_unused_rows_stay_put(sparse):
    table = torch.nn.Embedding(6, 3, sparse=sparse)
    before = table.weight.detach().clone()
    optimizer = Soap([{"params": table.parameters(), "precondition": False}])
    for _ in range(5):
        optimizer.zero_grad()
        table(torch.tensor([1, 4])).square().sum().backward()
        optimizer.step()
    assert (table.weight != before).any(1).nonzero().flatten().tolist() == [1, 4]
