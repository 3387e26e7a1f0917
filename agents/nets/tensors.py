"""Old names, until their callers have switched."""

# mypy: ignore-errors
# ruff: noqa
from kafa.agents.nets.features.tensors import InfoTensors, one_hot, rule_values, set_of, steps


def Plain(*inputs):
    return inputs


def Constants(rules):
    return rule_values(rules), rules.passing


def Known(plain, constants):
    hand, legal, passed, received, plays, players, seat, direction, totals = plain

    def places(seats):
        distance = seats - seat.unsqueeze(1)
        return one_hot(distance, 4) + one_hot(distance + 4, 4)

    direction = one_hot(direction * int(constants[1]), 4)
    totals = (totals.float().unsqueeze(1) @ places(steps(4).int())).flatten(1)
    rules = totals[:, :1] * 0 + constants[0]
    players = (places(players) * steps(4)).sum(2)
    sets = map(set_of, (hand, passed, received))
    return InfoTensors(*sets, plays, players, direction, totals, rules, set_of(legal))


def observation_of(info):
    return info.observation()
