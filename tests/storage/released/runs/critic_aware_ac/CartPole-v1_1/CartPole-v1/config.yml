CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 400
  n_envs: 2
  normalize: true
  learning_rate: lin_7e-4
  gamma: 0.99
  n_value_updates: 6
  n_policy_updates: 2
  temperature: 30
  ent_coef: 0.01
  policy_kwargs:
    net_arch:
    - 4
  frame_stack: 3
  env_kwargs:
    max_episode_steps: 17
  learning_starts: 50
  buffer_size: 160
  n_steps: 10
  priority_ratio: 0.25
  batch_size: 16
