"""Demonstrations. Each is one file on the public API, which can be copied, changed and run."""
