"""Passes on the `lir` dialect."""
