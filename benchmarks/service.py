"""The service against the library: submissions a second, and latency at ten a second."""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.serving import start_service
from bubblet import Client
from bubblet.judging.futures import in_order
from bubblet.runner import Runner

SOURCE = "print(sum(map(int, input().split())))"
CASES = 10
ROUNDS = 5
WARM_UP = 20
SUBMISSIONS = 150


def submit(backend, number):
    return backend.submit(SOURCE, [f"{number} {case}" for case in range(CASES)])


def check(number, report):
    if [case.stdout for case in report.cases] != [b"%d\n" % (number + case) for case in range(CASES)]:
        raise SystemExit(f"submission {number} was answered wrongly: {report}")


def rate(backend, submissions=SUBMISSIONS):
    """Submissions a second, with every slot kept busy."""
    began = time.perf_counter()
    futures = (submit(backend, number) for number in range(submissions))
    for number, report in enumerate(in_order(futures, backend.slots)):
        check(number, report)
    return submissions / (time.perf_counter() - began)


def compare(backends):
    """Each one's median rate over interleaved rounds. Prints them, and the second's share of the first's."""
    for backend in backends.values():
        rate(backend, WARM_UP)
    rounds = [[rate(backend) for backend in backends.values()] for _ in range(ROUNDS)]
    medians = dict(zip(backends, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    for name, median in medians.items():
        print(f"{name:10} {median:6.1f} submissions/s of {CASES} Python cases")
    print(f"{'share':10} {statistics.median(second / first for first, second in rounds):6.0%}")
    return medians


def latency(client, per_second=10, submissions=200):
    """Print p50 and p99. Each is timed from when it was due, so a stall counts against all that it delays."""
    began = time.perf_counter()

    def timed(number):
        due = began + number / per_second
        time.sleep(max(0, due - time.perf_counter()))
        check(number, submit(client, number).result())
        return 1000 * (time.perf_counter() - due)

    with ThreadPoolExecutor(16) as threads:
        cuts = statistics.quantiles(threads.map(timed, range(submissions)), n=100, method="inclusive")
    print(f"at {per_second} submissions/s: p50 {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms")


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        start_service("--data", folder) as service,
        Client(service.url) as client,
        Runner() as runner,
    ):
        compare({"library": runner, "HTTP": client})
        latency(client)


if __name__ == "__main__":
    main()
