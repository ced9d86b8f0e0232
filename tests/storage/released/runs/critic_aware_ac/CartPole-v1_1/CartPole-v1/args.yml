algo: critic_aware_ac
env: CartPole-v1
seed: 1
