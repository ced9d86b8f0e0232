# Each entry lists only what differs from the constructor's defaults.
default: &default
  policy: MlpPolicy
  n_timesteps: 1e6
  n_envs: 16
  normalize: true
  learning_rate: lin_1e-3

atari_ram:
  <<: *default
  n_timesteps: 3e6
  frame_stack: 4
  learning_rate: lin_7e-4
  buffer_size: 100000
  n_value_updates: 5
  n_policy_updates: 2
  ent_coef: lin_0.005

atari:
  policy: CnnPolicy
  n_timesteps: 1e7
  n_envs: 16
  frame_stack: 4
  learning_rate: 2.5e-4
  buffer_size: 20000
  learning_starts: 5000
  batch_size: 64

CartPole-v1:
  <<: *default
  n_timesteps: 1e5
  n_envs: 8
  gamma: 0.99
  learning_rate: lin_7e-4
  n_value_updates: 6
  n_policy_updates: 2
  temperature: 30
  ent_coef: 0.01
  policy_kwargs: {net_arch: [64, 64]}

search:
  learning_rate: {low: 1e-4, high: 5e-3, log: true, lin: true}
  gamma: [0.95, 0.98, 0.99]
  temperature: {low: 0.1, high: 100.0, log: true}
  anchor_coef: {low: 0.0, high: 0.7}
  ent_coef: {low: 1e-4, high: 0.03, log: true}
  priority_ratio: [0.0, 0.1, 0.3]
  n_value_updates: [2, 4, 8]
  n_policy_updates: [2, 4, 8]
