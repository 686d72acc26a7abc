"""The Axon workflow: one YAML file in, C headers and a comparison of variants out."""

from .jobs import JobResult, build

__all__ = ["JobResult", "build"]
