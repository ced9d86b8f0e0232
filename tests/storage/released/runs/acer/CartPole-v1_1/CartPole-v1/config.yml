CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 400
  n_envs: 2
  normalize: true
  learning_rate: lin_1e-3
  n_steps: 10
  gamma: 0.995
  policy_kwargs:
    net_arch:
    - 4
  frame_stack: 3
  env_kwargs:
    max_episode_steps: 17
  learning_starts: 50
  buffer_size: 160
