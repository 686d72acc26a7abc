"""Instruction selection: the chip's operations for each kernel."""
