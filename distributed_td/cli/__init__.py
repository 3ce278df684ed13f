"""The `dtd` command: parsing and display only."""
