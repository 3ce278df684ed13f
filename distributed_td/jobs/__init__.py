"""Whole jobs, from settings to a result: training, serving, fitting, collecting and solving."""
