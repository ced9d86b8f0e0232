"""Our algorithms whose policy is a torch network."""
