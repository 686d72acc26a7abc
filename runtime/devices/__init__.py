"""Simulated devices: their names, who holds them, and when requests run on them."""
