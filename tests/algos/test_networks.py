import numpy as np
import pytest
import torch
from gymnasium import spaces
from quick import build, score
from toy_envs import ACTIONS, OBSERVATIONS, Cue

import zoo
from zoo.algos.networks.acer import DuellingCritic
from zoo.errors import NonFiniteError
from zoo.policies.network_policy import NetworkPolicy

NETWORKS = ["acer", "critic_aware_ac", "reinforce", "vpg"]
ZERO = torch.zeros(1, 1)


def collect(model):
    model._setup_learn(1)
    return model._collect()


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach()


@pytest.mark.parametrize("algo", NETWORKS)
def test_box_actions_are_learned(algo):
    batch = {} if algo == "reinforce" else {"n_steps": 16}
    model = build(algo, "BoxCue-v0", learning_rate="lin_0.02", **batch).learn(8000)
    assert score(model, "BoxCue-v0") > 0.9


@pytest.mark.parametrize("name", ["offset_discrete", "multi_discrete", "multi_binary"])
def test_other_actions_are_learned(name):
    env = Cue(action_space=ACTIONS[name][0], best=ACTIONS[name][1])
    model = build("vpg", env, ent_coef=0.2).learn(1500)
    assert score(model, env) == 1


@pytest.mark.parametrize("algo", ["acer", "critic_aware_ac"])
@pytest.mark.parametrize("name", ["bool", "discrete", "multi_discrete", "multi_binary", "colour"])
def test_other_observations_are_replayed_and_learned(algo, name):
    space, shown = OBSERVATIONS[name]
    build(algo, Cue(space, shown=shown), ent_coef=0.05).learn(700).save("model")
    model = zoo.load_model("model")
    assert [model.predict(cue, deterministic=True)[0] for cue in shown] == [0, 1]


@pytest.mark.parametrize("algo", NETWORKS)
def test_cnn_policies_train_and_save(algo):
    space, shown = OBSERVATIONS["image"]
    kwargs = {"features_extractor_kwargs": {"features_dim": 8}}
    model = build(algo, Cue(space, shown=shown), policy="CnnPolicy", policy_kwargs=kwargs)
    before = model.policy.encoder.extractor.cnn[0].weight.clone()
    model.learn(128).save("model")
    assert not torch.equal(zoo.load_model("model").policy.encoder.extractor.cnn[0].weight, before)
    with pytest.raises(zoo.ZooError, match="needs images"):
        build(algo, policy="CnnPolicy")


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
@pytest.mark.parametrize("activation", [torch.nn.Tanh, torch.nn.ReLU])
def test_the_numpy_forward_pass_equals_torchs(dtype, activation):
    space = spaces.Box(0, 255, (3, 2), dtype, seed=0)
    policy = NetworkPolicy(space, spaces.Discrete(3), activation_fn=activation)
    features = policy.features([space.sample() for _ in range(5)])
    expected = policy(policy.tensors(features)).detach()
    np.testing.assert_allclose(policy.output_function()(features), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("algo", "options", "value_of"),
    [
        ("acer", {"replay_ratio": 4}, lambda model: model.critic(ZERO).mean()),
        ("critic_aware_ac", {"n_steps": 8}, lambda model: model.critic(ZERO)),
        ("vpg", {"critic_learning_rate": 0.05, "n_steps": 16}, lambda model: model.critic(ZERO)),
    ],
)
def test_critics_bootstrap_at_time_outs(algo, options, value_of):
    model = build(algo, "Constant-v0", gamma=0.9, **options).learn(5000)
    assert value_of(model).item() == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize("env", ["Acrobot-v1", "Pendulum-v1"])
@pytest.mark.parametrize(
    "off",
    [
        {"replay_ratio": 0},
        {"retrace_lambda": 0},
        {"truncation": None},
        {"bias_correction": False},
        {"trust_region": False},
    ],
)
def test_each_part_of_acer_can_be_switched_off(env, off):
    on = {"truncation": 1, "delta": 0, "replay_ratio": 2}
    assert not torch.equal(
        *(weights(build("acer", env, **on | each).learn(300)) for each in ({}, off))
    )


def test_an_endless_trust_region_is_none():
    wide, off = build("acer", delta=1e30), build("acer", trust_region=False)
    assert torch.equal(weights(wide.learn(400)), weights(off.learn(400)))


def test_duelling_advantages_average_zero_whatever_is_added_to_them():
    torch.manual_seed(0)
    critic = DuellingCritic(NetworkPolicy(spaces.Box(0, 1, (2,)), spaces.Box(-1, 1, (1,))))
    critic.advantage[-1].bias.data += 5
    states, draws = torch.rand(3, 2), torch.randn(4, 3, 1)
    assert critic(states, torch.cat([draws, draws]), 4).mean(dim=0).abs().max() < 1e-5
    assert critic(states, draws, 0).min() > 4


def test_critic_aware_losses_equal_a_loop_over_samples(rng):
    model = build("critic_aware_ac", temperature=2, anchor_coef=0.3, ent_coef=0.1).learn(400)
    batch = model.replay_buffer.sample(20, rng)
    value_terms, policy_terms = [], []
    for row in range(20):
        step = {name: column[0, row] for name, column in batch.steps.items()}
        seen, after = (
            torch.tensor(x)[None] for x in (step["features"], batch.last["features"][row])
        )
        pi, old = (each(seen).softmax(1)[0] for each in (model.policy, model._old_policy))
        action, mu = step["actions"][0], float(np.exp(step["log_probs"]))
        discount = 0 if step["terminated"] else model.gamma
        error, stale = (
            float(step["rewards"]) + discount * critic(after) - model.critic(seen)
            for critic in (model.critic, model._old_critic)
        )
        value_terms.append(min(1, old[action] / mu) * stale**2)
        gain = error * pi[action].log() - 0.1 * (pi * pi.log()).sum()
        weight = min(1, pi[action] / mu) * torch.exp(-(error**2) / 2)
        policy_terms.append(-0.7 * weight * gain + 0.3 * (old * (old / pi).log()).sum())
    for loss, terms in ((model._value_loss, value_terms), (model._policy_loss, policy_terms)):
        assert loss(batch).item() == pytest.approx(torch.cat(terms).mean().item(), rel=1e-3)


def test_an_endless_temperature_is_no_weighting():
    hot, off = (
        build("critic_aware_ac", temperature=1e30),
        build("critic_aware_ac", critic_aware=False),
    )
    assert torch.equal(weights(hot.learn(400)), weights(off.learn(400)))


def test_accumulated_minibatches_equal_one_longer_step():
    def trained(rate, count):
        kwargs = {"net_arch": [8], "optimizer_class": torch.optim.SGD}
        counts = dict.fromkeys(["n_value_updates", "n_policy_updates", "update_every"], count)
        whole = {"batch_size": 128, "max_grad_norm": 0, "policy_kwargs": kwargs}
        return weights(build("critic_aware_ac", learning_rate=rate, **counts, **whole).learn(128))

    torch.testing.assert_close(trained(0.1, 3), trained(0.3, 1))


def test_store_ratio_and_decay():
    model = build("critic_aware_ac", store_ratio=0.25, lr_decay=1, learning_starts=0).learn(1280)
    assert len(model.replay_buffer) == pytest.approx(320, abs=50)
    assert model.optimizer.param_groups[0]["lr"] == pytest.approx(0.02 / 10)


def test_greedy_episodes_are_whole_and_stored_as_certain():
    model = build("critic_aware_ac", "Constant-v0", greedy_ratio=0.5, n_steps=100)
    rollout = collect(model)
    is_certain = rollout["log_probs"] == 0
    by_episode = is_certain.reshape(10, 10, 4).mean(axis=1)
    assert set(by_episode.ravel()) == {0, 1}
    assert (rollout["actions"][..., 0] == rollout["outputs"].argmax(axis=2))[is_certain].all()


def test_reinforce_follows_each_envs_quota_of_whole_episodes():
    kwargs = {"net_arch": [8], "optimizer_class": torch.optim.SGD}
    model = build("reinforce", n_episodes=8, learning_rate=1, max_grad_norm=0, policy_kwargs=kwargs)
    rollout, returns, log_probs = collect(model), [], []
    for env in range(4):
        ends = np.flatnonzero(rollout["terminated"][:, env])[:2]
        for step in range(ends[-1] + 1):
            steps_left = ends[ends >= step][0] - step + 1
            returns.append(sum(0.99**k for k in range(steps_left)))
            logits = model.policy(torch.tensor(rollout["features"][step, env])[None])
            log_probs.append(logits.log_softmax(1)[0, rollout["actions"][step, env, 0]])
    advantages = torch.tensor((returns - np.mean(returns)) / np.std(returns))
    ascent = torch.autograd.grad(
        (advantages * torch.stack(log_probs)).mean(), list(model.policy.parameters())
    )
    expected = weights(model) + torch.nn.utils.parameters_to_vector(ascent)
    model._update(rollout)
    torch.testing.assert_close(weights(model), expected)


def test_reinforce_ends_a_batch_in_an_endless_env():
    assert len(collect(build("reinforce", "Endless-v0", n_episodes=4, max_episode_steps=9))) == 9


def test_a_diverged_update_is_not_applied():
    model = build(
        "vpg", zoo.make_env(zoo.EnvRecipe(env_id="Constant-v0", env_kwargs={"reward": 3e38}))
    )
    with pytest.raises(NonFiniteError, match="gradient"):
        model.learn(100)
    assert all(each.isfinite().all() for each in model.critic.parameters())
