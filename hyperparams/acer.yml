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
  replay_ratio: 2
  gamma: 0.98

atari:
  policy: CnnPolicy
  n_timesteps: 1e7
  n_envs: 16
  frame_stack: 4
  learning_rate: 2.5e-4
  learning_starts: 10000
  replay_ratio: 2
  ent_coef: 0.005

CartPole-v1:
  <<: *default
  n_timesteps: 1.5e5
  n_envs: 8
  n_steps: 50
  gamma: 0.995
  policy_kwargs: {net_arch: [64, 64], activation_fn: nn.Tanh}

LunarLander-v3:
  <<: *default
  n_envs: 8
  n_steps: 40
  normalize: {norm_obs: false}
  gamma: 0.995
  ent_coef: lin_0.0002

Pendulum-v1:
  <<: *default
  n_timesteps: 2e5
  n_envs: 8
  n_steps: 40
  gamma: 0.95
  policy_kwargs: {net_arch: [64, 64]}

search:
  learning_rate: {low: 1e-4, high: 5e-3, log: true, lin: true}
  gamma: [0.95, 0.98, 0.99, 0.995]
  n_steps: [10, 20, 50]
  replay_ratio: [1, 2, 4, 8]
  ent_coef: {low: 1e-4, high: 0.03, log: true}
  delta: {low: 0.1, high: 3.0, log: true}
