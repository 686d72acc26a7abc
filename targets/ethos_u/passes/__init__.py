"""The passes of the target's back end."""
