algo: tree
env: Pendulum-v1
seed: 101
teacher: forest_ppo
