# Each entry lists only what differs from the constructor's defaults.
default: &default
  policy: MlpPolicy
  n_timesteps: 1e6
  n_envs: 16
  n_steps: 64
  normalize: true
  gae_lambda: 0.95
  learning_rate: lin_1.5e-3
  ent_coef: lin_0.01

atari:
  <<: *default
  policy: CnnPolicy
  n_timesteps: 1e7
  n_steps: 16
  normalize: false
  frame_stack: 4
  learning_rate: 2.5e-4
  critic_learning_rate: 2.5e-4
  n_critic_updates: 1

FlappyBird-v0:
  <<: *default
  n_timesteps: 5e6

search:
  learning_rate: {low: 3e-4, high: 0.02, log: true, lin: true}
  gamma: [0.95, 0.98, 0.99, 0.995]
  gae_lambda: [0.8, 0.9, 0.95, 1.0]
  n_steps: [16, 32, 64, 128]
  ent_coef: {low: 1e-4, high: 0.05, log: true}
  normalize: [true, false]
