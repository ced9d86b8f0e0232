CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 50000
  n_envs: 8
  n_steps: 64
  gamma: 0.995
  gae_lambda: 0.98
  clip_range: 0.15
  ent_coef: 0.01
  iters: 8
  step_size: lin_0.4
  linear_step: 1.2
  valiters: 4
  valstep: 0.3
  max_critic_trees: 128
  minibatch: 1
  l2: 50
  n_pairs: 8
