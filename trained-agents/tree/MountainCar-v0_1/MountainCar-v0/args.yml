algo: tree
env: MountainCar-v0
seed: 101
teacher: forest_ppo
