Breakout-ramNoFrameskip-v4:
  policy: MlpPolicy
  n_timesteps: 1000000.0
  n_envs: 64
  frame_stack: 2
  n_steps: 64
  replay_batches: 6
  gae_lambda: 0.88
  clip_range: 0.3
  ent_coef: lin_0.005
  step_size: lin_1.2
  linear_step: 0
  max_trees: 2048
  minibatch: 0.2
  feature_fraction: 0.5
  l2: 60
  n_pairs: 32
  env_wrapper:
  - stable_baselines3.common.atari_wrappers.AtariWrapper:
      clip_reward: false
  gamma: 0.997
  reward_power: 0.5
  noise_hold: lin_0.7
  parent_weight: 600
  valstep: 0.25
  max_critic_trees: 2048
