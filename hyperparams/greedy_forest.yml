default:
  policy: MlpPolicy
  n_timesteps: 3e5
  n_envs: 8
  n_steps: 512
