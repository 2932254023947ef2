"""The trained policy and its file."""
