"""From YAML and flags to one validated record."""
