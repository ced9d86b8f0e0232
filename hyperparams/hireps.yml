# Each entry lists only what differs from the constructor's defaults.
default:
  policy: LinearPolicy
  n_timesteps: 2e6
  n_envs: 64
  normalize: {norm_reward: false}
  std_init: 0.3
  min_std: lin_0.05

Pendulum-v1:
  policy: LinearPolicy
  n_timesteps: 4e6
  n_envs: 96
  n_starts: 24
  feature_map: polynomial
  degree: 2
  std_init: 10
  covariance_step: 0.4

search:
  n_options: [1, 2, 3, 4]
  n_starts: [8, 16, 32]
  kl_bound: {low: 0.2, high: 1.5}
  std_init: {low: 0.1, high: 20.0, log: true}
  covariance_step: {low: 0.0, high: 0.6}
