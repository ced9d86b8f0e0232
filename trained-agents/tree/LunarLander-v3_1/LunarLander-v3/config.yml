LunarLander-v3:
  policy: MlpPolicy
  n_timesteps: 500467
  max_leaves: 8
