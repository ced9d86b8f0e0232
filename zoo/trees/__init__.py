"""Gradient boosting with oblivious trees. Nothing here knows about reinforcement learning."""
