"""The `graph`, `dfg` and `lir` dialects, and their text form."""
