algo: acer
env: CartPole-v1
seed: 1
