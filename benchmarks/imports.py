"""Scripts that each import another mix of packages and have one case, against one bubblewrap for each.

python -m benchmarks.imports [--rounds N]
"""

import argparse
import random
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import peers
from benchmarks.speed import CORES, SUM, check, timed
from bubblet import Runner

SCRIPTS = 100
IMPORTS = (
    "import pandas as pd",
    "from pandas import DataFrame",
    "import numpy as np",
    "import matplotlib.pyplot as plt",
    "from dateutil import parser",
    "from collections import Counter",
    "import asyncio",
    "import statistics",
)


def scripts(seed):
    """Each has one to four of the imports, in any order."""
    chooser = random.Random(seed)
    return ["\n".join([*chooser.sample(IMPORTS, chooser.randint(1, 4)), SUM]) for _ in range(SCRIPTS)]


def with_bubblet(runner, sources):
    for future in [runner.submit(source, [peers.case_input(0)]) for source in sources]:
        check(future.result().cases[0].stdout == peers.case_answer(0), "bubblet")


def with_bubblewrap(sources):
    def run(number):
        Path(folder, f"{number}.py").write_text(sources[number])
        command = peers.bubblewrap_command(folder, *peers.settings_options(), peers.PYTHON, f"/w/{number}.py")
        done = subprocess.run(command, input=peers.case_input(0), capture_output=True, env=peers.ENVIRONMENT)
        check(done.stdout == peers.case_answer(0), done.stderr)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(CORES) as threads:
        list(threads.map(run, range(len(sources))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    rounds = parser.parse_args().rounds
    baseline = timed(with_bubblewrap, scripts(0))
    print(f"{'':28}scripts/s  against bubblewrap\n{'bubblewrap':28}{SCRIPTS / baseline:9.1f}")
    with Runner(python=peers.PYTHON) as runner:
        for number in range(rounds):
            seconds = timed(with_bubblet, runner, scripts(number))
            title = f"bubblet, {number * SCRIPTS + 1} to {(number + 1) * SCRIPTS}"
            print(f"{title:28}{SCRIPTS / seconds:9.1f}{baseline / seconds:19.1f}x")


if __name__ == "__main__":
    main()
