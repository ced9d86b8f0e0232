# Names for readers, by env id or its start. No learner reads this file.
# Atari addresses are from the annotations of Anand et al. 2019 (arXiv 1906.08226).
CartPole-:
  features: [cart position, cart velocity, pole angle, pole angular velocity]
  actions: [left, right]
Acrobot-:
  features: [cos joint 1, sin joint 1, cos joint 2, sin joint 2, joint 1 velocity, joint 2 velocity]
  actions: [torque -1, no torque, torque +1]
Pendulum-:
  features: [cos angle, sin angle, angular velocity]
  actions: [torque]
MountainCar-:
  features: [position, velocity]
  actions: [left, coast, right]
LunarLander-:
  features: [x, y, x velocity, y velocity, angle, angular velocity, left leg down, right leg down]
  actions: [nothing, left engine, main engine, right engine]
FlappyBird-:
  features:
    [pipe 1 x, pipe 1 top, pipe 1 bottom, pipe 2 x, pipe 2 top, pipe 2 bottom,
     pipe 3 x, pipe 3 top, pipe 3 bottom, bird y, bird velocity, bird rotation]
  actions: [glide, flap]
Breakout-ram:
  features: {72: paddle x, 99: ball x, 101: ball y}
Pong-ram:
  features: {49: ball x, 50: enemy y, 51: paddle y, 54: ball y}
Blackjack-:
  features: [player sum, dealer card, usable ace]
  actions: [stick, hit]
Hopper-:
  features:
    [height, torso angle, thigh angle, leg angle, foot angle, x velocity, z velocity,
     torso spin, thigh spin, leg spin, foot spin]
  actions: [thigh torque, leg torque, foot torque]
