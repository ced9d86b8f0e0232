MountainCar-v0:
  policy: MlpPolicy
  n_timesteps: 500666
  max_leaves: 8
