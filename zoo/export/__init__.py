"""Agents as files that run without Python."""
