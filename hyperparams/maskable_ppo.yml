# sb3-contrib's MaskablePPO, with the settings of our `ppo`.
default:
  policy: MlpPolicy
  n_timesteps: 1e6
  n_envs: 8
  n_steps: 256
  normalize: true

search:
  learning_rate: {low: 5e-5, high: 3e-3, log: true}
  gamma: [0.95, 0.98, 0.99, 0.995, 0.999]
  gae_lambda: [0.8, 0.9, 0.95, 0.98]
  n_steps: [32, 128, 256, 1024]
  n_epochs: [4, 10, 20]
  clip_range: [0.1, 0.2, 0.3]
  ent_coef: {low: 1e-5, high: 0.03, log: true}
