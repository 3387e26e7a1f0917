"""Distils `pretrained` into the quicker network that plays the expert's rollouts.

Usage: python scripts/distill_rollout_policy.py RULES ROUNDS OUT.safetensors

The student starts as `pretrained-v1`, and keeps its size. In each round `pretrained` plays fresh
hands against itself, and the student takes one pass over their decisions.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from kafa.agents import PolicyNet
from kafa.agents.logits import Logits, cards_at, choose_slots
from kafa.agents.nets.policy_file import load_policy
from kafa.agents.policy import PolicyAgent
from kafa.agents.pretrained import pretrained_path
from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.rng import Key, Stream, derive, root_key
from kafa.envs.engine.table import InfoStates, info_states_of
from kafa.envs.rollout import apply_cards, play_out
from kafa.train import Recipe, Soap
from kafa.train.rollout import new_episodes
from kafa.train.run import tuned_process

SEED = 26
HANDS_A_ROUND = 2_048
BATCH = 2_048
LEARNING_RATE, WARM_UP_STEPS = 1.5e-3, 50
TEMPERATURE = 2.0  # Softer targets also teach which of the other cards is second best.
RANDOM_SHARE = 0.03  # A rollout may begin with any legal card.
EARLY_PLAYS, EARLY_SHARE = 8, 0.2  # Few rollouts hold the pass and the first two tricks.
OTHER_RULES = {"maca-kizi": {"omnibus": 0.08, "classic": 0.03}, "spot": {}}

Teacher: TypeAlias = Callable[[InfoStates], Logits]
Loss: TypeAlias = Callable[[Tensor, Tensor], Tensor]


def play_round(teacher: Teacher, recipe: Recipe, key: Key) -> tuple[InfoStates, Logits]:
    """Decisions from self-play, shuffled, with the teacher's logits."""
    rng, tables = np.random.default_rng(key), new_episodes(recipe, HANDS_A_ROUND, key)
    seating = np.zeros((len(tables), NUM_SEATS), np.int64)
    seen, targets = [], []
    for _, rows, _ in play_out(tables, seating, [0], only_choices=True):
        info_states = info_states_of(tables, rows)
        logits = teacher(info_states)
        is_kept = (info_states["num_played"] >= EARLY_PLAYS) | (rng.random(len(rows)) < EARLY_SHARE)
        seen.append(info_states[is_kept])
        targets.append(logits[is_kept])
        played = logits * (rng.random((len(rows), 1)) >= RANDOM_SHARE)
        slots = choose_slots(info_states, played, 1.0, rng.integers(1 << 62, size=len(rows)))
        apply_cards(tables, rows, cards_at(info_states, slots))
    order = rng.permutation(sum(map(len, seen)))
    return InfoStates(np.concatenate(seen).take(order)), np.concatenate(targets)[order]


def symmetric_kl(logits: Tensor, targets: Tensor) -> Tensor:
    """The reverse term makes a card cost the more, the less the teacher likes it."""
    ours, theirs = logits.log_softmax(1), (targets / TEMPERATURE).log_softmax(1)
    return ((ours.exp() - theirs.exp()) * (ours - theirs)).sum(1).mean()


def distill(
    student: nn.Module, teacher: Teacher, loss: Loss, rules: str, rounds: int
) -> dict[str, Any]:
    """Train the student in place. Gives notes for its file."""
    recipe = Recipe.load(rules=rules, other_rules=OTHER_RULES[rules])
    assert isinstance(student, PolicyNet)
    # It sees no match, so it must not come to depend on totals of zero.
    student.requires_grad_(True).match_input.requires_grad_(False)
    optimizer, steps = Soap(student.parameters(), weight_decay=0.01), 0
    for number in range(rounds):
        key = derive(root_key(SEED, Stream.TRAINING), number)
        info_states, targets = play_round(teacher, recipe, key)
        agreements = []
        for first in range(0, len(info_states) - BATCH + 1, BATCH):
            rows, steps = slice(first, first + BATCH), steps + 1
            features = student.as_tensors(student.encoder()(InfoStates(info_states[rows])))
            logits, wanted = student.slot_logits(features)[0], torch.from_numpy(targets[rows])
            optimizer.zero_grad()
            loss(logits, wanted).backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(student.parameters(), 1.0)
            rate = LEARNING_RATE * min(steps / WARM_UP_STEPS, 1) * (1 - number / rounds)
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
            agreements.append((logits.argmax(1) == wanted.argmax(1)).float().mean().item())
        print(f"Round {number + 1}: the teacher's card in {np.mean(agreements):.1%}", flush=True)
    return {"hands": rounds * HANDS_A_ROUND, "seed": SEED}


def main(rules: str, rounds: int, out: str) -> None:
    teacher = PolicyAgent.load(pretrained_path(rules))
    start = load_policy(pretrained_path(rules, "pretrained-v1"))
    notes = distill(start.network, teacher.logits, symmetric_kl, rules, rounds)
    replace(start, critic={}, training={"teacher": teacher.sha256} | notes).save(out)


if __name__ == "__main__":
    with tuned_process():
        main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
