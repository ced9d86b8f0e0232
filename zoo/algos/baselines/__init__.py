"""SB3's and sb3-contrib's own algorithms, in our model file."""
