"""Charts, and the pages that show them. Only the modules that draw import matplotlib."""
