"""Runs: their settings, folders, training and evaluation."""
