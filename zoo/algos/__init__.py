"""The registry, how options are declared, and the algorithms by family."""
