"""Passes that make, transform and lower the `dfg` dialect."""
