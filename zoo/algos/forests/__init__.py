"""Algorithms whose policy is a forest."""
