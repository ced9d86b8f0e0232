# SB3's PPO. The values for CartPole, Acrobot, LunarLander, Pendulum and pixels are RL Zoo 2.9's.
default:
  policy: MlpPolicy
  n_timesteps: 1e6
  n_envs: 8
  n_steps: 256
  normalize: true

atari:
  policy: CnnPolicy
  n_timesteps: 1e7
  n_envs: 8
  frame_stack: 4
  n_steps: 128
  n_epochs: 4
  batch_size: 256
  learning_rate: lin_2.5e-4
  clip_range: lin_0.1
  ent_coef: 0.01

atari_ram:
  policy: MlpPolicy
  n_timesteps: 1e6
  n_envs: 16
  normalize: true
  frame_stack: 2
  n_steps: 128
  n_epochs: 4
  batch_size: 256
  gae_lambda: 0.8
  learning_rate: lin_6e-4
  ent_coef: 0.002
  policy_kwargs: {net_arch: [128, 128], activation_fn: nn.ReLU}

CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 1e5
  n_envs: 8
  n_steps: 32
  n_epochs: 20
  batch_size: 256
  gamma: 0.98
  gae_lambda: 0.8
  learning_rate: lin_0.001
  clip_range: lin_0.2

Acrobot-v1:
  policy: MlpPolicy
  n_timesteps: 1e6
  n_envs: 16
  normalize: true
  n_steps: 256
  n_epochs: 4
  gae_lambda: 0.94

LunarLander-v3:
  policy: MlpPolicy
  n_timesteps: 1e6
  n_envs: 16
  n_steps: 1024
  n_epochs: 4
  gamma: 0.999
  gae_lambda: 0.98
  ent_coef: 0.01

Pendulum-v1:
  policy: MlpPolicy
  n_timesteps: 1e5
  n_envs: 4
  n_steps: 1024
  gamma: 0.9
  learning_rate: 1e-3
  use_sde: true
  sde_sample_freq: 4

FlappyBird-v0:
  policy: MlpPolicy
  n_timesteps: 2e6
  n_envs: 16
  normalize: true
  n_steps: 128
  n_epochs: 5
  batch_size: 256
  learning_rate: lin_1.5e-3
  ent_coef: 0.005
  policy_kwargs: {activation_fn: nn.ReLU}

search:
  learning_rate: {low: 5e-5, high: 3e-3, log: true}
  gamma: [0.95, 0.98, 0.99, 0.995, 0.999]
  gae_lambda: [0.8, 0.9, 0.95, 0.98]
  n_steps: [32, 128, 256, 1024]
  n_epochs: [4, 10, 20]
  clip_range: [0.1, 0.2, 0.3]
  ent_coef: {low: 1e-5, high: 0.03, log: true}
