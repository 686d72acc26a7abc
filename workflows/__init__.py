"""Jobs of many compilations: comparing option sets, and reducing a failing model."""
