"""Brick, an invented NPU that uses each part of npuc's open back end."""
