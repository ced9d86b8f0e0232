# SB3's DQN. The values for CartPole, LunarLander and pixels are RL Zoo 2.9's.
default:
  policy: MlpPolicy
  n_timesteps: 1e6
  buffer_size: 100000

atari_ram:
  policy: MlpPolicy
  n_timesteps: 1e6
  buffer_size: 100000
  normalize: {norm_reward: false}  # SB3 would feed the network raw bytes

atari:
  policy: CnnPolicy
  n_timesteps: 1e7
  frame_stack: 4
  buffer_size: 100000
  learning_starts: 100000
  target_update_interval: 1000
  exploration_final_eps: 0.01

CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 5e4
  learning_rate: 2.3e-3
  batch_size: 64
  buffer_size: 100000
  learning_starts: 1000
  target_update_interval: 10
  train_freq: 256
  gradient_steps: 128
  exploration_fraction: 0.16
  exploration_final_eps: 0.04
  policy_kwargs: {net_arch: [256, 256]}

LunarLander-v3:
  policy: MlpPolicy
  n_timesteps: 1e5
  learning_rate: 6.3e-4
  batch_size: 128
  buffer_size: 50000
  learning_starts: 0
  target_update_interval: 250
  gradient_steps: -1
  exploration_fraction: 0.12
  exploration_final_eps: 0.1
  policy_kwargs: {net_arch: [256, 256]}

search:
  learning_rate: {low: 5e-5, high: 5e-3, log: true}
  gamma: [0.95, 0.98, 0.99, 0.995]
  batch_size: [32, 64, 128]
  target_update_interval: [10, 250, 1000, 10000]
  exploration_fraction: {low: 0.05, high: 0.4}
