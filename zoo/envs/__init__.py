"""The env recipe, and the one path from it to a VecEnv."""
