"""Pairs each part that a search waits on with the peer that it is measured against."""

from statistics import median
from typing import Any, NamedTuple

from kafa.agents.baselines import RandomAgent
from kafa.agents.policy import PolicyAgent
from kafa.agents.pretrained import pretrained_path
from kafa.envs.rules import DEFAULT_RULES
from kafa.eval.speed import env_subjects, search_subjects
from kafa.eval.speed.timing import Entry


class Comparison(NamedTuple):
    ours: Entry
    peer: Entry | None
    unit: str

    def summary(self) -> dict[str, Any]:
        return {
            "name": self.ours.name,
            "unit": self.unit,
            "per_cpu_second": median(self.ours.cpu_rates),
            "peer": self.peer.name if self.peer else None,
            "peer_per_cpu_second": median(self.peer.cpu_rates) if self.peer else None,
            "ratio": self.ours.ratio_to(self.peer),
        }


def search_comparisons(size: int, openspiel: Entry | None, seed: int) -> list[Comparison]:
    best, first = (
        PolicyAgent.load(pretrained_path(DEFAULT_RULES, edition))
        for edition in ("pretrained", "pretrained-v1")
    )
    games = search_subjects.staggered_games(size, best, seed)

    def playouts(name: str, agent: PolicyAgent | RandomAgent) -> Entry:
        return Entry(f"play_out({name})", search_subjects.playout_subject(size, agent, seed))

    def inference(name: str, logits: Any) -> Entry:
        return Entry(name, search_subjects.inference_subject(games, logits))

    sample = Entry("GameBatch.sample", search_subjects.sample_subject(games, seed))
    replay = Entry("Replaying each Game", search_subjects.replay_subject(games))
    at_random = playouts("random", RandomAgent())
    unobserved = openspiel and Entry(
        "OpenSpiel, no observer", env_subjects.openspiel_subject(seed, observes=False)
    )
    through_torch = inference("pretrained-v1 in torch", first.policy.network.logits)
    arrays = Entry("act_observations", search_subjects.observations_subject(games, best))
    views = Entry("act(view(i)) in a loop", search_subjects.views_subject(games, best))
    return [
        Comparison(sample, replay, "deals"),
        Comparison(at_random, openspiel, "steps"),
        Comparison(at_random, unobserved, "steps"),
        Comparison(playouts("pretrained", best), openspiel, "steps"),
        Comparison(playouts("pretrained-v1", first), openspiel, "steps"),
        Comparison(inference("pretrained", best.logits), through_torch, "positions"),
        Comparison(inference("pretrained-v1", first.logits), through_torch, "positions"),
        Comparison(arrays, views, "moves"),
    ]
