"""Searching over options: `npuc tune` and `npuc sweep`. docs/tuner.md is the guide."""
