"""Arm's Ethos-U55. docs/ethos-u.md describes the target, and lists the files of this folder."""
