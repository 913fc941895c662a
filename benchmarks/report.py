"""How the time to analyse a log grows with its length: 5,800 made-up iterations against 580."""

import tempfile
import time
from pathlib import Path

from bubblet.lab.analysis.load import load_runs
from bubblet.lab.analysis.output.page import render_page
from bubblet.lab.analysis.report import analyse
from tests.lab.analysis.synthetic import events, original_log, quiet_run, save_events, say

SHORT, LONG = 580, 5800
ROUNDS = 2


def write_logs(folder: Path, length: int) -> dict[str, Path]:
    """One run in both formats, with a parasite episode in every 580 iterations."""
    parasite = {start + step: "@" * (4 << step) for start in range(100, length, SHORT) for step in range(6)}
    run = say(quiet_run(length), parasite)
    original = folder / f"{length}.log"
    original.write_text(original_log(run), "utf-16", newline="\r\n")
    return {"original's format": original, "events.jsonl": save_events(folder / str(length), events(run))}


def measure(log: Path, length: int) -> tuple[float, float]:
    """CPU seconds to read and analyse a log, and then to make its page. Imports are not counted."""
    start = time.process_time()
    analysis = analyse(*load_runs([log]))
    middle = time.process_time()
    page = render_page([analysis])
    end = time.process_time()
    found = (len(analysis.run.iterations), page.count('class="turn"'), len(analysis.parasites))
    if found != (length, length, length // SHORT):
        raise SystemExit(f"{log.name}: wrong counts of iterations, transcript entries and episodes: {found}")
    return middle - start, end - middle


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        logs = {length: write_logs(Path(folder), length) for length in (SHORT, LONG)}
        measure(logs[SHORT]["events.jsonl"], SHORT)  # loads fonts
        print(f"{'least CPU seconds':32}{SHORT:8}{LONG:8}   ratio")
        for kind in logs[SHORT]:
            rounds = [
                [measure(logs[length][kind], length) for length in (SHORT, LONG)] for _ in range(ROUNDS)
            ]
            for stage, name in enumerate(("analysis", "page")):
                short, long = (min(pair[size][stage] for pair in rounds) for size in (0, 1))
                print(f"{f'{kind}, {name}':32}{short:8.2f}{long:8.2f}{long / short:8.1f}")


if __name__ == "__main__":
    main()
