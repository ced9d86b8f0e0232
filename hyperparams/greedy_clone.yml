default:
  policy: MlpPolicy
  n_timesteps: 3e5
  n_envs: 8

search:
  elite_fraction: {low: 0.1, high: 0.7}
  n_trees: [1, 4, 8, 16]
  depth: {low: 3, high: 8}
  minleaf: [1, 8, 32, 128]
  n_steps: [64, 128, 256, 512]
