# SB3's A2C. The values for CartPole, LunarLander and pixels are RL Zoo 2.9's.
default:
  policy: MlpPolicy
  n_timesteps: 1e6
  n_envs: 8
  normalize: true

atari:
  policy: CnnPolicy
  n_timesteps: 1e7
  n_envs: 16
  frame_stack: 4
  ent_coef: 0.01
  vf_coef: 0.25
  policy_kwargs: {optimizer_class: RMSpropTFLike, optimizer_kwargs: {eps: 1e-5}}

CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 5e5
  n_envs: 8

LunarLander-v3:
  policy: MlpPolicy
  n_timesteps: 2e5
  n_envs: 8
  gamma: 0.995
  learning_rate: lin_0.00083
  ent_coef: 1e-5

search:
  learning_rate: {low: 1e-4, high: 5e-3, log: true}
  gamma: [0.95, 0.98, 0.99, 0.995]
  gae_lambda: [0.9, 0.95, 1.0]
  n_steps: [5, 16, 64]
  ent_coef: {low: 1e-6, high: 0.03, log: true}
