# SB3's DDPG. The values for Pendulum are RL Zoo 2.9's.
default: &default
  policy: MlpPolicy
  n_timesteps: 1e6
  learning_starts: 10000
  noise_type: normal
  noise_std: 0.1

Pendulum-v1:
  <<: *default
  n_timesteps: 2e4
  gamma: 0.98
  buffer_size: 200000
  policy_kwargs: {net_arch: [400, 300]}

search:
  learning_rate: {low: 5e-5, high: 3e-3, log: true}
  gamma: [0.95, 0.98, 0.99, 0.995]
  batch_size: [64, 128, 256]
  tau: {low: 0.002, high: 0.05, log: true}
  noise_std: {low: 0.02, high: 0.5, log: true}
