Hopper-v5:
  policy: MlpPolicy
  n_timesteps: 206546
  max_leaves: 4
