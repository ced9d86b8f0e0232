algo: forest_ppo
env: FlappyBird-v0
seed: 202
