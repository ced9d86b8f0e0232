"""From an observation to an action. Nothing here trains."""
