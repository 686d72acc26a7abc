"""The built-in targets. They register through the same entry points as any other."""
