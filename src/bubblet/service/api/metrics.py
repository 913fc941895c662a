"""Prometheus metrics on two clocks: the requests', and each host's as its kernel reports it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)

# key of a host's load: (metric, help)
_HOST_GAUGES = {
    "slots": ("slots", "Cases that the host can run at once."),
    "running": ("running_runs", "Runs that have had a slot and not ended."),
    "running_cases": ("running_cases", "Cases running now."),
    "sandboxes": ("open_sandboxes", "Long-lived sandboxes that are open."),
    "processes": ("sandbox_processes", "Live processes of submissions."),
    "cgroups": ("cgroups", "Control groups that bubblet holds."),
    "scratch_bytes": ("scratch_bytes", "Scratch space in use."),
    "audit_held": ("audit_held", "1 if every item of the latest audit held."),
    "audited_at": ("audit_timestamp_seconds", "When the latest audit ended."),
}
# key of a host's load: (label, help)
_HOST_COUNTERS = {"runs": ("status", "Runs ended."), "cases": ("outcome", "Cases ended.")}


class Metrics:
    """One service's metrics. No label names a token, since any token may read them."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._requests = Counter(
            "bubblet_requests", "Requests answered.", ["route", "status"], registry=self._registry
        )
        self._seconds = Histogram(
            "bubblet_request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, registry=self._registry
        )

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def render(self, queued: float, hosts: Sequence[Mapping[str, Any]]) -> bytes:
        return generate_latest(self._registry) + generate_latest(_Load(queued, hosts))


@dataclass
class _Load(Collector):
    queued: float
    hosts: Sequence[Mapping[str, Any]]

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("bubblet_queued_runs", "Runs waiting for a slot.", self.queued)
        yield GaugeMetricFamily("bubblet_hosts", "Hosts that take runs.", len(self.hosts))
        for key, (name, summary) in _HOST_GAUGES.items():
            gauge = GaugeMetricFamily(f"bubblet_host_{name}", summary, labels=["host", "profile"])
            for host in self.hosts:
                gauge.add_metric([host["name"], host["profile"]], host.get(key, 0))
            yield gauge
        for key, (label, summary) in _HOST_COUNTERS.items():
            counter = CounterMetricFamily(f"bubblet_host_{key}", summary, labels=["host", label])
            for host in self.hosts:
                for value, count in host[key].items():
                    counter.add_metric([host["name"], value], count)
            yield counter
