# Each entry lists only what differs from the constructor's defaults.
default: &default
  policy: MlpPolicy
  n_timesteps: 1e6
  n_envs: 4
  normalize: true
  learning_rate: lin_3e-3

# A batch ends by restarting the envs, so an episode has to be a whole game.
atari_ram: &atari
  <<: *default
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper: {terminal_on_life_loss: false}

atari:
  <<: *atari
  policy: CnnPolicy
  n_envs: 2
  n_episodes: 2
  normalize: false
  frame_stack: 4
  learning_rate: 2.5e-4

InvertedPendulum-v5:
  <<: *default
  n_timesteps: 4e5
  normalize: {norm_reward: false}  # its drift would be the only signal once the task is solved
  learning_rate: lin_8e-4
  policy_kwargs: {log_std_init: -2, activation_fn: nn.Tanh}

search:
  learning_rate: {low: 3e-4, high: 0.02, log: true, lin: true}
  gamma: [0.95, 0.98, 0.99, 0.995]
  n_episodes: [4, 8, 16, 32]
  ent_coef: {low: 1e-4, high: 0.05, log: true}
  normalize: [true, false]
