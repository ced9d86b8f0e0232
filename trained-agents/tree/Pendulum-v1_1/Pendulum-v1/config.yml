Pendulum-v1:
  policy: MlpPolicy
  n_timesteps: 501400
  max_leaves: 8
