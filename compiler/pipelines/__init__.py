"""The default pipelines, the pass manager and its instruments."""
