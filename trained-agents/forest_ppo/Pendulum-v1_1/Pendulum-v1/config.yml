Pendulum-v1:
  policy: MlpPolicy
  n_timesteps: 100000
  n_envs: 8
  n_steps: 64
  gamma: 0.95
  gae_lambda: 0.9
  iters: 8
  step_size: lin_0.25
  valiters: 8
  log_std_init: -0.7
  log_std_drop: 1.3
  minibatch: 0.5
