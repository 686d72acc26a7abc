"""How kernels are cut into tiles: mappings, the search for one, and cascades."""
