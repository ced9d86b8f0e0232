# Each entry lists only what differs from the constructor's defaults (docs/forests.md).
default:
  policy: MlpPolicy
  n_timesteps: 1e6
  n_envs: 16

atari: &atari
  policy: CnnPolicy
  n_timesteps: 3e6
  n_envs: 64
  frame_stack: 2
  n_steps: 64
  replay_batches: 6
  critic_type: forest
  novelty: 0
  gamma: 0.99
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

atari_ram:
  <<: *atari
  policy: MlpPolicy
  n_timesteps: 1e6
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper: {clip_reward: false}
  gamma: 0.997
  gae_lambda: 0.88
  reward_power: 0.5
  balance_losses: true
  noise_hold: lin_0.7
  max_entropy: lin_1.2
  step_size: lin_1.2
  parent_weight: 600
  valstep: 0.25
  max_critic_trees: 2048

CartPole-v1: &cartpole
  policy: MlpPolicy
  n_timesteps: 5e4
  n_envs: 8
  n_steps: 64
  gamma: 0.995
  gae_lambda: 0.98
  clip_range: 0.15
  ent_coef: 0.01
  iters: 8
  step_size: lin_0.4
  valiters: 4
  valstep: 0.3
  max_critic_trees: 128
  minibatch: 1
  l2: 50
  n_pairs: 8
  novelty: 0

CartPole-v0: *cartpole

search:
  step_size: {low: 0.05, high: 1.2, log: true, lin: true}
  linear_step: [0.0, 0.6, 1.2, 2.4]
  gamma: [0.5, 0.9, 0.97, 0.99, 0.995, 0.999, 0.9999]
  gae_lambda: [0.4, 0.75, 0.85, 0.9, 0.95, 0.98, 0.99]
  noise_hold: [0.0, lin_0.5, lin_0.9]
  ent_coef: {low: 5e-4, high: 0.03, log: true, lin: true}
  l2: {low: 5.0, high: 500.0, log: true}
  depth: {low: 3, high: 7}
