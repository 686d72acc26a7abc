"""Post-training quantisation of a float `graph`. `npuc.quantizer` gathers the ranges for it."""
