"""The algorithms, their registry and their shared learn loop."""
