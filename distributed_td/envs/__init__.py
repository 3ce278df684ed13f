"""Environments: models, Gymnasium loading, observation encoding and built-in worlds."""
