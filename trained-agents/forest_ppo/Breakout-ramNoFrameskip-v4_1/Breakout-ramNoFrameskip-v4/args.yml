algo: forest_ppo
env: Breakout-ramNoFrameskip-v4
seed: 101
