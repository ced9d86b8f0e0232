import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo.maths.returns import discounted_returns, gae, returns_without_critic, standardize


def column(*values):
    return np.array(values)[:, None]


@pytest.mark.parametrize(
    ("terminated", "expected"), [(True, [2.08625, 0.525, -0.5]), (False, [2.81525, 2.145, 3.1])]
)
def test_gae_worked_example(terminated, expected):
    values, next_values = column(0.5, 1.5, 2.5), column(1.5, 2.5, 4)
    ended = column(False, False, True)
    found = gae(column(1, 0, 2), values, next_values, ended & terminated, ended, 0.9, 0.5)
    np.testing.assert_allclose(found[:, 0], expected)


@given(st.integers(0, 1000))
def test_gae_spans_td_errors_and_returns(seed):
    rng = np.random.default_rng(seed)
    rewards, values = rng.normal(size=(2, 20, 3))
    ended = rng.random((20, 3)) < 0.2
    ended[-1] = True
    arguments = (rewards, values, np.roll(values, -1, axis=0), ended, ended, 0.9)
    td_errors = rewards + 0.9 * arguments[2] * ~ended - values
    np.testing.assert_allclose(gae(*arguments, 0), td_errors)
    np.testing.assert_allclose(gae(*arguments, 1, traces=np.zeros((20, 3))), td_errors)
    np.testing.assert_allclose(gae(*arguments, 1), discounted_returns(rewards, ended, 0.9) - values)


def test_returns_restart_at_each_episode():
    ended = column(False, False, True, False)
    np.testing.assert_allclose(
        discounted_returns(column(1, 0, 2, 7), ended, 0.9)[:, 0], [2.62, 1.8, 2, 7]
    )


def test_a_trace_weighs_the_later_step():
    never, zeros = column(False, False), column(0.0, 0.0)
    found = gae(column(0, 1), zeros, zeros, never, never, 1, 1, traces=column(0.1, 0.5))
    np.testing.assert_allclose(found[:, 0], [0.5, 1])


def test_standardize_at_any_scale():
    np.testing.assert_allclose(standardize(np.array([1e-12, 3e-12])), [-1, 1])
    assert not standardize(np.full(7, 0.1)).any()


def test_without_a_critic_a_cut_episode_is_not_punished():
    never, ended = np.zeros((25, 2), bool), np.zeros((25, 2), bool)
    ended[[9, 19]] = True
    np.testing.assert_allclose(returns_without_critic(np.ones((25, 2)), never, ended, 0.9), 10)
    ended[-1] = True
    found = returns_without_critic(np.ones((25, 2)), ended, ended, 0.9)
    np.testing.assert_allclose(found, discounted_returns(np.ones((25, 2)), ended, 0.9))
