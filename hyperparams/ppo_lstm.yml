# sb3-contrib's RecurrentPPO.
default:
  policy: MlpLstmPolicy
  n_timesteps: 1e6
  n_envs: 8
  normalize: true
  batch_size: 256
  policy_kwargs: {lstm_hidden_size: 64}

atari_ram:
  policy: MlpLstmPolicy
  n_timesteps: 1e6
  n_envs: 8
  normalize: true
  batch_size: 256
  n_epochs: 4

atari:
  policy: CnnLstmPolicy
  n_timesteps: 1e7
  n_envs: 8
  frame_stack: 4
  n_epochs: 4
  batch_size: 256
  learning_rate: lin_2.5e-4
  clip_range: lin_0.1
  ent_coef: 0.01
  policy_kwargs: {enable_critic_lstm: false, lstm_hidden_size: 128}

search:
  learning_rate: {low: 5e-5, high: 3e-3, log: true}
  gamma: [0.95, 0.98, 0.99, 0.995]
  gae_lambda: [0.8, 0.9, 0.95]
  n_steps: [32, 128, 512]
  ent_coef: {low: 1e-5, high: 0.03, log: true}
