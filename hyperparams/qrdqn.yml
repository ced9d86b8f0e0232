# sb3-contrib's QR-DQN. The values for CartPole and pixels are RL Zoo 2.9's.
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
  exploration_fraction: 0.025
  buffer_size: 100000  # RL Zoo's million would take 56 GB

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
  policy_kwargs: {net_arch: [256, 256], n_quantiles: 10}

search:
  learning_rate: {low: 5e-5, high: 3e-3, log: true}
  gamma: [0.95, 0.98, 0.99, 0.995]
  batch_size: [64, 128, 256]
  target_update_interval: [10, 250, 1000, 10000]
  exploration_fraction: {low: 0.005, high: 0.4, log: true}
