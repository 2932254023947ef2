"""Rollouts in Gymnasium."""
