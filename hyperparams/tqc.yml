# sb3-contrib's TQC. The values are RL Zoo 2.9's.
default:
  policy: MlpPolicy
  n_timesteps: 1e6

mujoco:
  policy: MlpPolicy
  n_timesteps: 1e6
  learning_starts: 10000

Pendulum-v1:
  policy: MlpPolicy
  n_timesteps: 2e4
  learning_rate: 1e-3

search:
  learning_rate: {low: 5e-5, high: 3e-3, log: true}
  gamma: [0.95, 0.98, 0.99, 0.995]
  batch_size: [64, 128, 256]
  tau: {low: 0.002, high: 0.05, log: true}
  top_quantiles_to_drop_per_net: [0, 2, 5]
