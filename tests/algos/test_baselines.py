import numpy as np
import pytest
import torch
from quick import build
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise

import zoo
from zoo.errors import NonFiniteError


def test_ars_goes_on_from_its_saved_weights():
    model = build("ars").learn(500)
    model.save("model")
    assert model.weights.any()
    assert torch.equal(zoo.load_model("model").weights, model.weights)


def test_dqn_keeps_its_exploration_rate():
    build("dqn").learn(200).save("model")
    assert zoo.load_model("model").exploration_rate == pytest.approx(0.05)


@pytest.mark.parametrize("kind", [NormalActionNoise, OrnsteinUhlenbeckActionNoise])
def test_action_noise_is_saved(kind):
    build("sac", action_noise=kind(np.zeros(1), np.full(1, 0.3))).learn(8).save("model")
    noise = zoo.load_model("model").options["action_noise"]
    assert (type(noise), noise._sigma.tolist()) == (kind, [0.3])


def test_divergence_is_named():
    with pytest.raises(NonFiniteError, match="learning_rate"):
        build("ppo", "Pendulum-v1", learning_rate=1e30).learn(2000)
