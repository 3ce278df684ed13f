"""distributed-td."""
