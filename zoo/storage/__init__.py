"""The model file, and the plain-data form of everything in it."""
