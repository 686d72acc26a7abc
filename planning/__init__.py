"""Tiling, cascade, ordering and placement mathematics. Nothing here knows of IR."""
