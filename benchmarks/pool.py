"""One worker behind a pool against the embedded service, and what each part of the pool costs."""

import tempfile
from contextlib import ExitStack

from benchmarks.service import ROUNDS, SUBMISSIONS, WARM_UP, compare, latency
from benchmarks.serving import free_port, start_broker, start_service, start_worker
from bubblet import Client


def project(core_seconds):
    """Print the cores that each part would need at half load, if its cost stayed as measured."""
    for rate in (10, 10_000):
        cores = ", ".join(f"{name} {2 * rate * cost:.2f}" for name, cost in core_seconds.items())
        print(f"projected cores for {rate:,} submissions/s at half load: {cores}")


def main():
    with ExitStack() as stack:
        keep, port = stack.enter_context, free_port()
        folder, url = keep(tempfile.TemporaryDirectory()), f"nats://127.0.0.1:{port}"
        parts = {"broker": keep(start_broker(folder, port)), "worker": keep(start_worker(url))}
        parts["worker"].expect("joined")
        parts["front end"] = keep(start_service("--pool", url))
        parts["embedded"] = keep(start_service("--data", folder))
        embedded, pooled = (keep(Client(parts[name].url)) for name in ("embedded", "front end"))
        before = {name: part.cpu_seconds for name, part in parts.items()}
        rates = compare({"embedded": embedded, "pool": pooled})
        sent = WARM_UP + ROUNDS * SUBMISSIONS
        costs = {name: (part.cpu_seconds - before[name]) / sent for name, part in parts.items()}
        for name, cost in costs.items():
            print(f"{name:10} {1000 * cost:6.2f} ms of CPU a submission, sandboxes apart")
        # A slot's share of this host, which also ran the broker, the front end and the client.
        project({"worker": pooled.slots / rates["pool"], **{n: costs[n] for n in ("front end", "broker")}})
        latency(pooled, submissions=100)


if __name__ == "__main__":
    main()
