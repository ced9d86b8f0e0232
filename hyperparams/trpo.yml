# sb3-contrib's TRPO. The values for CartPole and LunarLander are RL Zoo 2.9's.
default:
  policy: MlpPolicy
  n_timesteps: 1e6
  n_envs: 2
  n_steps: 1024
  normalize: true

CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 1e5
  n_envs: 2
  n_steps: 512
  batch_size: 512
  cg_damping: 1e-3
  gae_lambda: 0.98
  n_critic_updates: 20

LunarLander-v3:
  policy: MlpPolicy
  n_timesteps: 2e5
  n_envs: 2
  n_steps: 512
  cg_damping: 0.01
  gae_lambda: 0.98
  n_critic_updates: 15

search:
  target_kl: {low: 0.002, high: 0.1, log: true}
  gamma: [0.95, 0.98, 0.99, 0.995]
  gae_lambda: [0.9, 0.95, 0.98]
  n_steps: [256, 512, 1024]
  learning_rate: {low: 1e-4, high: 5e-3, log: true}
