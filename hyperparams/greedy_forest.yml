default:
  policy: MlpPolicy
  n_timesteps: 3e5
  n_envs: 8
  n_steps: 512

search:
  step_size: {low: 0.01, high: 0.2, log: true}
  gamma: [0.95, 0.98, 0.99, 0.995]
  depth: {low: 3, high: 8}
  minleaf: [1, 8, 32, 128]
  n_steps: [64, 128, 256, 512]
