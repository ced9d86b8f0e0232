FlappyBird-v0:
  policy: MlpPolicy
  n_timesteps: 1000000
  n_envs: 16
  n_steps: 64
  gamma: 0.97
  gae_lambda: 0.9
  step_size: lin_0.4
