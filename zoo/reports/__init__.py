"""Tables, figures and videos of runs and agents."""
