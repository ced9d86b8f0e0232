algo: tree
env: LunarLander-v3
seed: 202
teacher: forest_ppo
