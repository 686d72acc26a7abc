"""Where buffers lie: their offsets, which may share bytes, and which spill."""
