"""Dynamic programming on a Model: exact values and optimal policies."""
