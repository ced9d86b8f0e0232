"""What ForestPPO works out by itself."""

import copy
import tracemalloc

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from quick import build, score
from toy_envs import Cue

import zoo
from zoo.algos.forests import trust
from zoo.algos.forests.network_critic import NetworkCritic
from zoo.algos.forests.noise import affordable_log_std
from zoo.algos.forests.novelty import count_events, leads_on, rarity
from zoo.learning.batch import Batch
from zoo.maths.network import Network
from zoo.policies.heads import Head


class Corridor(gymnasium.Env):
    """Only the far end pays, and two actions in three lead back: chance takes a million tries."""

    observation_space, action_space = spaces.Box(0, 20, (1,)), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.place = self.age = 0
        return np.float32([0]), {}

    def step(self, action):
        self.place, self.age = max(0, self.place + (1 if action == 0 else -1)), self.age + 1
        is_there = self.place == 20
        return np.float32([self.place]), float(is_there), is_there, self.age == 40, {}


class Lottery(gymnasium.Env):
    """A ticket costs 1 and pays 40 one time in twenty, so the best stake is the largest."""

    observation_space = action_space = spaces.Box(0, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([0]), {}

    def step(self, action):
        prize = 40 * (self.np_random.random() < 0.05)
        return np.float32([0]), float(action[0] * (prize - 1)), True, False, {}


def test_the_network_follows_torchs_adam(rng):
    network, x, y = Network([3, 5, 4], rng), rng.normal(size=(64, 3)), rng.normal(size=64)
    network.layers[-1][:] = rng.normal(size=(5, 1))
    layers = [torch.tensor(each, requires_grad=True) for each in network.layers]
    optimizer, minibatches = (
        torch.optim.Adam(layers, 0.01, (0.9, 0.99)),
        np.arange(64).reshape(8, 8),
    )

    def forward(rows):
        hidden = torch.tensor(x[rows], dtype=torch.float32)
        for layer in layers[:-1]:
            hidden = (hidden @ layer[:-1] + layer[-1]).relu()
        return (hidden @ layers[-1][:-1] + layers[-1][-1])[:, 0]

    for rows in minibatches:
        optimizer.zero_grad()
        ((forward(rows) - torch.tensor(y[rows])) ** 2 / 2).mean().backward()
        optimizer.step()
    network.fit(x.astype("f4"), y.astype("f4"), minibatches, 0.01)
    np.testing.assert_allclose(network(x.astype("f4")), forward(slice(None)).detach(), atol=1e-3)


def test_novelty_finds_a_rare_reward_and_then_gives_way():
    model = build("forest_ppo", Corridor(), n_steps=256).learn(12_000)
    assert score(model, Corridor(), 1) == 1
    assert model._novelty_weight(model.recent) == 0
    without = build("forest_ppo", Corridor(), n_steps=256, novelty=0).learn(12_000)
    assert not any(episode["r"] for episode in without.ep_info_buffer)


def test_dense_rewards_never_start_novelty():
    assert build("forest_ppo", "Pendulum-v1").learn(1000)._novelty is None


def test_a_solved_task_does_not_bring_novelty_back():
    model = build("forest_ppo", "CartPole-v1", n_steps=256).learn(1024)
    for _ in range(40):
        quiet = model.recent.with_columns(terminated=model.recent["terminated"] & False)
        assert model._novelty_weight(quiet) == 0


def test_costs_of_time_and_of_the_action_are_no_events(rng):
    actions = rng.normal(size=(200, 1, 2)).astype("f4")
    rewards = -1 - 0.1 * (actions.clip(-1, 1).astype(float) ** 2).sum(axis=2)
    batch = Batch({"actions": actions, "rewards": rewards, "terminated": rewards > 0}, {}, {})
    head = Head(spaces.Box(-1, 1, (2,)))
    assert count_events(batch, head) == 0
    rewards[[5, 77]] += 100
    assert count_events(batch, head) == 2


def test_rarity_and_first_visits(rng):
    past = rng.normal(size=(5000, 2)).astype("f4")
    usual, odd = rarity(np.float32([[0, 0], [3, -3]]), past, rng)
    assert odd > 3 * usual
    ends = np.array([0, 0, 0, 1, 0], bool)[:, None]
    steps = {"features": np.float32([0, 1, 2, 1, 0]).reshape(5, 1, 1), "rewards": 0.0 * ends}
    steps |= {"terminated": ends, "truncated": ends & False}
    batch = Batch(steps, {"features": np.float32([[1]])}, {"features": np.zeros((0, 1), "f4")})
    assert leads_on(batch, rng).ravel().tolist() == [True, True, False, True, True]


def test_a_rare_prize_counts_in_full():
    model = build("forest_ppo", Lottery(), n_steps=512).learn(15_000)
    assert model.predict(np.float32([0]), deterministic=True)[0] > 0.9


def test_a_gradient_that_long_traces_cancel_raises_doubt(rng):
    x, noise = rng.normal(size=(2, 4000, 1)).astype("f4")
    short, luck = (x * noise)[:, 0], rng.normal(size=4000)
    assert trust.confirmed_share(x, noise, short, short + luck) == pytest.approx(1, abs=0.1)
    share, doubt = trust.confirmed_share(x, noise, short, luck), 0
    for _ in range(5):
        doubt = trust.with_evidence(doubt, share)
    assert trust.is_misled(doubt)


def test_only_everyday_luck_counts_as_noise(rng):
    rewards, other = rng.normal(size=(2, 2000))
    assert trust.noise_share(rewards, rewards + 0.2 * other) == 1
    assert trust.noise_share(rewards, other) == 0
    assert trust.noise_share(100.0 * (rewards > 2), 100.0 * (rewards > 2) + other) == 0


class Tightrope(gymnasium.Env):
    """Any push costs `fuss` times its square, beside luck of size 1."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, fuss):
        self.fuss = fuss

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([0]), {}

    def step(self, action):
        reward = self.np_random.normal() - self.fuss * action[0] ** 2
        return np.float32([0]), float(reward), True, False, {}


def test_the_noise_follows_its_cost_unless_it_is_set():
    def last_log_std(fuss, **options):
        model = build("forest_ppo", Tightrope(fuss), n_steps=512, **options).learn(5120)
        return model.policy.head.log_std[0] - model.policy.head.log_std_init

    planned = -0.9  # the last of ten batches starts nine tenths of the way through
    assert last_log_std(100) < planned - 0.4
    assert last_log_std(0) == pytest.approx(planned, abs=0.05)
    assert last_log_std(100, log_std_drop=1) == pytest.approx(planned)


def test_harmless_noise_rises_only_early(rng):
    log_std, noise = np.zeros(2), rng.normal(size=(100_000, 2))
    unrelated = rng.normal(size=len(noise))
    assert (affordable_log_std(log_std, 0, 1, unrelated, noise) > 0).all()
    assert (affordable_log_std(log_std, 0, 0, unrelated, noise) == 0).all()


def test_a_critic_drops_an_idle_input_only_under_noise(rng):
    critic, x = NetworkCritic(2, rng), rng.normal(size=(512, 2)).astype("f4")
    critic.observe(x)
    before = np.linalg.norm(critic._network.layers[0][1])
    critic.fit(x, np.zeros(512), x[:, 0], 256 * 1000, rng, noise=0)
    noisy = copy.deepcopy(critic)
    for each, noise in ((critic, 0), (noisy, 1)):
        each.fit(x, np.zeros(512), x[:, 0], 256 * 1000, rng, noise=noise)
    kept, shrunk = (np.linalg.norm(each._network.layers[0][1]) for each in (critic, noisy))
    assert shrunk < kept - 0.2
    assert kept > before / 2


def test_a_value_that_is_set_is_obeyed():
    model = build("forest_ppo", gae_lambda=0.5, l2=3, valiters=2).learn(256)
    assert (model.critic_type, len(model.critic.forest), model._tree_options().l2) == (
        "forest",
        2,
        3,
    )
    model.save("model")
    assert zoo.load_model("model").gae_lambda == 0.5
    with pytest.raises(zoo.ZooError, match="valstep is for a forest as the critic"):
        build("forest_ppo", critic_type="network", valstep=0.1)


def test_categories_take_no_memory_per_step():
    env = Cue(spaces.Discrete(60_000), shown=[7, 59_999])
    model = build("forest_ppo", env, n_steps=512).learn(512)
    tracemalloc.start()
    model.learn(2048)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6  # one batch of flags would be 120 MB
    with pytest.raises(zoo.ZooError, match="outside its space"):
        model.predict(60_000)
    found = zoo.explain(model, observations=np.array([7, 59_999]))
    np.testing.assert_allclose(found.base + found.contributions.sum(1), found.outputs, atol=1e-4)


def test_minigrid_needs_no_config(cli):
    cli("train --algo forest_ppo --env MiniGrid-Empty-5x5-v0 -n 64 --eval-freq 0 -params n_steps:4")
    assert zoo.load_model(zoo.find_model()).observation_space.shape == (3, 7, 7)
