"""What the fault scripts and the tests of the cluster share."""
