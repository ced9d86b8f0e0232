# sb3-contrib's CrossQ. The values for Pendulum are RL Zoo 2.9's.
default:
  policy: MlpPolicy
  n_timesteps: 1e6
  learning_starts: 5000

Pendulum-v1:
  policy: MlpPolicy
  n_timesteps: 2e4
  policy_delay: 2
  policy_kwargs: {net_arch: [256, 256]}

search:
  learning_rate: {low: 5e-5, high: 3e-3, log: true}
  gamma: [0.95, 0.98, 0.99, 0.995]
  batch_size: [64, 128, 256]
  policy_delay: [1, 2, 3]
