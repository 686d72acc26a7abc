"""The TFLite flatbuffer, which holds models and some chips' programs. It needs no xDSL."""
