# sb3-contrib's ARS. The values for CartPole are RL Zoo 2.9's.
default:
  policy: LinearPolicy
  n_timesteps: 2e6
  normalize: {norm_reward: false}

CartPole-v1:
  policy: LinearPolicy
  n_timesteps: 5e4
  n_delta: 2

search:
  learning_rate: {low: 2e-3, high: 0.2, log: true}
  delta_std: {low: 0.01, high: 0.3, log: true}
  n_delta: [2, 4, 8, 16]
