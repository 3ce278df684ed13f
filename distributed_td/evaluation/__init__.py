"""Verdicts on a policy: exact where there is a model, by rollouts elsewhere."""
