"""The loops that drive learning, and the budgets that end them."""
