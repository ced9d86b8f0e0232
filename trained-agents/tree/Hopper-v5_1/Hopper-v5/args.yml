algo: tree
env: Hopper-v5
seed: 101
teacher: forest_ppo
