"""The `offline-jax` command."""
