Breakout-ramNoFrameskip-v4:
  policy: MlpPolicy
  n_timesteps: 10000000
  n_envs: 64
  frame_stack: 2
  n_steps: 64
  replay_batches: 6
  gae_lambda: 0.85
  clip_range: 0.3
  ent_coef: lin_0.005
  step_size: lin_0.9
  linear_step: 0
  max_trees: 2048
  minibatch: 0.2
  feature_fraction: 0.5
  l2: 60
  n_pairs: 32
