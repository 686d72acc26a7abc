"""The TFLite file that holds command streams, as TFLite Micro loads it."""
