"""Errors, checked values, plugin loading and atomic writes."""
