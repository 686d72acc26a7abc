"""What an instruction costs: the interface of a cost model, and the built-in kinds."""
