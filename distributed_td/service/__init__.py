"""The HTTP API of a running job, and its client."""
