import copy
import multiprocessing
import pickle

import numpy as np
import pytest

from kafa.configs.errors import BadInput
from kafa.envs import BatchEnv, IllegalAction, ResetNeeded, hearts_v0


def random_cards(masks, generator):
    return (masks * generator.integers(1, 127, masks.shape, np.int8)).argmax(axis=-1)


def play(batch, steps, step=None):
    step, generator = step or batch.reset(), np.random.default_rng(0)
    for _ in range(steps):
        step = batch.step(random_cards(step.action_mask, generator))
    return step


def test_shapes_and_types():
    step = play(BatchEnv(5), 1)
    assert [(array.shape, array.dtype.name) for array in step] == [
        ((5, 532), "float32"),
        ((5, 52), "int8"),
        ((5,), "int64"),
        ((5, 4), "float32"),
        ((5,), "bool"),
    ]


@pytest.mark.parametrize("reward", ["penalty", "trick", "margin", "win"])
@pytest.mark.parametrize(("rules", "episode"), [("maca-kizi", "hand"), ("spot", "match")])
def test_the_first_table_is_the_aec_env(rules, episode, reward):
    batch = BatchEnv(3, rules, 7, episode=episode, reward=reward)
    env, generator = hearts_v0.env(rules, episode, reward), np.random.default_rng(0)
    step, episodes = batch.reset(), 0
    env.reset(seed=7)
    while episodes < 2:
        assert env.agent_selection == f"player_{step.seat[0]}"
        np.testing.assert_equal(
            env.last()[0], {"observation": step.observation[0], "action_mask": step.action_mask[0]}
        )
        assert np.array_equal(batch.state()[0], env.state())
        cards = random_cards(step.action_mask, generator)
        step = batch.step(cards)
        env.step(cards[0])
        assert list(env.rewards.values()) == step.rewards[0].tolist()
        assert all(env.terminations.values()) == step.done[0]
        if step.done[0]:
            episodes += 1
            env.reset()


def test_every_row_is_its_own_tables_view():
    batch = BatchEnv(40, seed=1)
    step = play(batch, 100)
    for row in range(40):
        view = batch.view(row)
        assert view.seat == step.seat[row]
        assert np.array_equal(view.observation(), step.observation[row])
        assert np.array_equal(batch.view(row, 3).observation(), batch.observe(3)[row])
        assert np.array_equal(batch.view(row, 0).observation(), batch.state()[row, :532])
    assert np.array_equal(batch.observe(step.seat), step.observation)
    assert np.array_equal(batch.observe(), step.observation)


def test_deals_depend_on_the_seed_and_the_table_alone():
    small, large = BatchEnv(3, seed=5).reset(), BatchEnv(50, seed=0).reset(seed=5)
    assert np.array_equal(small.observation, large.observation[:3])
    assert len(np.unique(large.action_mask, axis=0)) > 30
    assert not np.array_equal(small.observation, BatchEnv(3, seed=6).reset().observation)


def test_deals_are_even():
    hands = BatchEnv(20_000).reset(options={"pass_direction": "left"}).action_mask
    assert np.abs(hands.mean(axis=0) - 1 / 4).max() < 0.013  # Four standard errors.


def test_threads_change_nothing():
    np.testing.assert_equal(play(BatchEnv(3_100, threads=3), 66), play(BatchEnv(3_100), 66))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_threads_work_after_a_fork():
    batch = BatchEnv(2_048, threads=2)
    step = play(batch, 1)
    child = multiprocessing.get_context("fork").Process(target=play, args=(batch, 1, step))
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize(
    "keep",
    [lambda rows: rows, lambda rows: rows[1, 5:], lambda rows: memoryview(rows.T), np.from_dlpack],
)
def test_no_later_step_writes_to_an_array_that_is_still_held(keep):
    batch = BatchEnv(4)
    held = keep(batch.reset().observation)
    expected = np.array(held)
    play(batch, 10)
    assert np.array_equal(held, expected)


def test_memory_that_nobody_holds_is_used_again():
    batch = BatchEnv(4)
    step, addresses = batch.reset(), set()
    for _ in range(10):
        step = batch.step(step.action_mask.argmax(axis=1))
        addresses.add(step.observation.ctypes.data)
    assert len(addresses) == 2


@pytest.mark.parametrize("clone", [copy.copy, lambda batch: pickle.loads(pickle.dumps(batch))])
def test_a_copy_plays_on_alike(clone):
    batch = BatchEnv(4)
    step = play(batch, 20)
    np.testing.assert_equal(play(clone(batch), 80, step), play(batch, 80, step))


def changed(cards, card):
    return [*cards[:2], card, *cards[3:]]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda cards, illegal: changed(cards, illegal), "Table 2: Seat 0 cannot choose"),
        (lambda cards, _: changed(cards, 52), "Table 2: .* not 52"),
        (lambda cards, _: changed(cards, -1), "Table 2: .* not -1"),
        (lambda cards, _: changed(cards, cards[2] + 64), "Table 2: An action is"),
        (lambda cards, _: np.full(4, 2**64 - 1, np.uint64), "not 18446744073709551615"),
        (lambda cards, _: cards[:3], r"shape \(4,\)"),
        (lambda cards, _: cards[:, None], r"not \(4, 1\)"),
        (lambda cards, _: 0, r"shape \(4,\)"),
        (lambda cards, _: cards.astype(float), "not of type float64"),
        (lambda cards, _: cards > 0, "not of type bool"),
        (lambda cards, _: changed(cards, None), "not of type object"),
        (lambda cards, _: changed(cards, [1, 2]), "must form an array"),
    ],
)
def test_bad_actions_change_no_table(spoil, message):
    batch = BatchEnv(4)
    masks = batch.reset(options={"pass_direction": "left"}).action_mask
    before = pickle.dumps(batch)
    with pytest.raises(IllegalAction, match=message):
        batch.step(spoil(masks.argmax(axis=1), masks[2].argmin()))
    assert pickle.dumps(batch) == before


@pytest.mark.parametrize("convert", [list, np.uint8, lambda cards: np.repeat(cards, 2)[::2]])
def test_any_integer_array_will_do(convert):
    batch = BatchEnv(4)
    cards = batch.reset(options={"pass_direction": "left"}).action_mask.argmax(axis=1)
    batch.step(convert(cards))
    assert [batch.view(row).passed for row in range(4)] == [(card,) for card in cards]


@pytest.mark.parametrize("size", [0, -1, 1_000_001, 10**12, 2.0, True, "8"])
def test_a_bad_size_is_refused(size):
    with pytest.raises(BadInput, match="from 1 to 1,000,000"):
        BatchEnv(size)


def test_other_misuse_is_refused():
    with pytest.raises(BadInput, match="threads"):
        BatchEnv(1, threads=0)
    batch = BatchEnv(1)
    for call in (lambda: batch.step([0]), batch.state, batch.observe):
        with pytest.raises(ResetNeeded):
            call()
    batch.reset()
    with pytest.raises(BadInput, match="A seat is"):
        batch.observe(-1)
    for place in ((1, 0), (-1, 0), (0, 4), (False, 0), (np.zeros(2, int), 0)):
        with pytest.raises(BadInput):
            batch.view(*place)
