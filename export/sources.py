"""What can be exported, each as a `Policy`: a file, a run, a torch module or an ONNX graph."""

from pathlib import Path

from torch import nn

from kafa.agents.nets.custom import GraphNetwork, ModuleNetwork
from kafa.agents.nets.policy_file import Policy, digest_of, load_policy, with_prefix
from kafa.agents.nets.shape import ModuleShape
from kafa.agents.onnx import OnnxAgent
from kafa.agents.pretrained import find_policy
from kafa.configs.errors import BadInput, quote
from kafa.configs.files import user_path
from kafa.envs.rules import Rules


def open_source(source: object, rules: Rules | None) -> Policy:
    """A module or a graph names no rules, and is taken to be for `rules` or the default ones."""
    taken_rules = rules or Rules()
    if isinstance(source, nn.Module):
        network = ModuleNetwork(source, ModuleShape(name=type(source).__name__))
        return Policy(network, taken_rules, sha256=digest_of(with_prefix("", source.state_dict())))
    if not isinstance(source, str | Path):
        raise BadInput(
            f"Export a policy's path or a torch module, as in Net(), not {quote(source)}."
        )
    path = find_policy(source, taken_rules)
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        agent = OnnxAgent.load(path)
        if agent.plain_graph is None:
            raise BadInput(f"{source} is an export already. Export the policy that it came from.")
        graph = GraphNetwork(agent.plain_graph, ModuleShape(name=str(source)))
        return Policy(graph, taken_rules, path=path, sha256=agent.sha256)
    policy = load_policy(path)
    # `find_policy` has already given its own notice about a shipped policy's rules.
    if rules and path == user_path(source):
        policy.warn_unless_trained_for(rules, source)
    return policy
