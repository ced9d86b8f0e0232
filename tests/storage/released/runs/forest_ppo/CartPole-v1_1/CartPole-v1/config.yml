CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 400
  n_envs: 2
  n_steps: 20
  gamma: 0.995
  gae_lambda: 0.98
  clip_range: 0.15
  ent_coef: 0.01
  iters: 2
  step_size: lin_0.4
  linear_step: 1.2
  valiters: 2
  valstep: 0.3
  max_critic_trees: 128
  minibatch: 1
  l2: 50
  n_pairs: 0
  frame_stack: 3
  env_kwargs:
    max_episode_steps: 17
  depth: 3
