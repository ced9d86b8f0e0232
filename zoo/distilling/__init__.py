"""From any agent to one small tree: imitate it, and choose by playing."""
