"""Sharing agents on the Hugging Face Hub, in RL Zoo's repo layout."""
