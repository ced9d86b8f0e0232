# Each entry lists only what differs from the constructor's defaults.
default:
  policy: LinearPolicy
  n_timesteps: 2e6
  n_envs: 32
  population: 32
  normalize: {norm_reward: false}
  std_init: 0.3
  min_std: lin_0.05

CartPole-v1:
  policy: LinearPolicy
  n_timesteps: 5e4
  n_envs: 5
  population: 5
  bias: false

Pendulum-v1:
  policy: LinearPolicy
  n_timesteps: 4e6
  n_envs: 128
  population: 64
  n_starts: 4
  min_std: lin_2
  feature_map: polynomial
  degree: 2
  sharpness: 8
  std_init: 10
  covariance_step: 0.2

search:
  population: [8, 16, 32, 64]
  n_starts: [1, 2, 4, 8]
  sharpness: {low: 3.0, high: 20.0, log: true}
  std_init: {low: 0.1, high: 20.0, log: true}
  covariance_step: {low: 0.0, high: 0.5}
