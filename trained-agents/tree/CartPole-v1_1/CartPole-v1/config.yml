CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 503192
  max_leaves: 2
