"""Simulated devices: their names, their locks, and when requests run on them."""
