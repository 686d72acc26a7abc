"""Prometheus metrics. Each time's name says whether it is simulated or wall time."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from .batching import Answer
from .discovery import Key
from .loaded_model import LoadedModel

_MODEL = ("model", "version")
_SECONDS = [step * 10.0**power for power in range(-5, 2) for step in (1, 2, 5)]


class _Pending(Collector):
    def __init__(self, loaded: Mapping[Key, LoadedModel]) -> None:
        self._loaded = loaded

    def collect(self) -> Iterator[GaugeMetricFamily]:
        help_text = "Requests that wait or run, for each loaded model"
        gauge = GaugeMetricFamily("npuc_pending_requests", help_text, labels=_MODEL)
        for key, loaded in self._loaded.items():
            gauge.add_metric(key, loaded.pending)
        yield gauge


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "npuc_requests",
            "Inference requests, by gRPC's name for their status",
            (*_MODEL, "protocol", "status"),
            registry=registry,
        )
        self.in_flight = Gauge(
            "npuc_in_flight_bytes", "The bytes of the open requests' bodies", registry=registry
        )
        self.wall = Histogram(
            "npuc_request_wall_seconds",
            "From a request's decoding to its answer, on this computer",
            _MODEL,
            registry=registry,
            buckets=_SECONDS,
        )
        self._simulated = Histogram(
            "npuc_run_simulated_seconds",
            "The latency of a run on the simulated chip",
            (*_MODEL, "device"),
            registry=registry,
            buckets=_SECONDS,
        )
        self._samples = Histogram(
            "npuc_run_samples",
            "The samples that share a run",
            _MODEL,
            registry=registry,
            buckets=[1 << power for power in range(9)],
        )

    def watch(self, loaded: Mapping[Key, LoadedModel]) -> None:
        self.registry.register(_Pending(loaded))

    def ran(self, name: str, version: str, run: Answer) -> None:
        self._simulated.labels(name, version, run.device).observe(run.simulated_latency_us / 1e6)
        self._samples.labels(name, version).observe(run.batch_size)
