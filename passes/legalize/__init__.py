"""Rewrites that turn what a target rejects into what it accepts."""
