algo: forest_ppo
env: Pendulum-v1
seed: 101
