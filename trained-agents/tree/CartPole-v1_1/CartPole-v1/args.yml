algo: tree
env: CartPole-v1
seed: 101
teacher: forest_ppo
