"""Of CPython's and numpy's tests that pass outside the sandbox, the share that passes inside. Run it as root.

The exit status is 1 if either suite is below the target.
"""

import functools
import math
import os
import subprocess
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks.compatibility import sides, tally
from bubblet import Runner

TARGET = 0.98
CPYTHON = {
    "files": """os posix io file fileio shutil tempfile pathlib glob stat fcntl mmap posixpath genericpath
        filecmp tarfile""",
    "processes": """subprocess popen fork1 wait3 wait4 signal resource pwd grp getpass faulthandler
        multiprocessing_fork""",
    "time": "time datetime strftime strptime calendar zoneinfo sched",
    "locale": "locale _locale c_locale_coercion utf8_mode gettext",
    "sqlite3": "sqlite3",
    "sockets": """socket select selectors poll epoll httpservers asyncio.test_streams
        asyncio.test_sock_lowlevel asyncio.test_unix_events""",
    "ptys": "pty openpty",
    "threads": "thread threading threading_local threadsignals queue",
}
NUMPY = "_core fft lib linalg ma matrixlib polynomial random testing tests"
PARTS = [
    *(("cpython", area, f"test_{name}") for area, names in CPYTHON.items() for name in names.split()),
    *(("numpy", "numpy", name) for name in NUMPY.split()),
]


def new_environment(folder):
    """The system's Python with numpy and what its tests need, where any user can run it."""
    os.chmod(folder, 0o755)
    subprocess.run(["/usr/bin/python3", "-m", "venv", folder], check=True)
    subprocess.run([f"{folder}/bin/pip", "install", "--quiet", "numpy", "pytest", "hypothesis"], check=True)
    return f"{folder}/bin/python"


def kept(path, run):
    if not path.exists():
        path.write_text(run())
    return tally.parse(path.read_text())


def compare(python, runner, folder, part):
    suite, _, module = part
    return tally.losses(
        kept(folder / f"{suite}-{module}.outside", lambda: sides.outside(python, suite, module)),
        kept(folder / f"{suite}-{module}.inside", lambda: sides.inside(runner, suite, module)),
    )


def report(results, examples):
    """Print the failures by cause, then the shares. Returns whether each suite meets the target."""
    causes, counts = defaultdict(list), defaultdict(lambda: [0, 0])
    for (suite, area, _), (passing, lost) in results.items():
        for test, cause in lost.items():
            causes[cause].append(test)
        for row in {suite, area}:
            counts[row][0] += len(passing)
            counts[row][1] += len(passing) - len(lost)
    for cause, tests in sorted(causes.items(), key=lambda item: -len(item[1])):
        print(f"{len(tests):5}  {cause}", *tests[:examples], sep="\n         ")
    print("\n| tests | pass outside | of those, inside | share |\n|---|---|---|---|")
    shares = {row: inside / outside for row, (outside, inside) in counts.items() if outside}
    for row in (*CPYTHON, "cpython", "numpy"):
        if row in counts:
            share = (
                f"{math.floor(shares[row] * 10_000) / 100:.2f}%"
                if row in shares
                else "this Python lacks the tests"
            )
            print(f"| {row} | {counts[row][0]:,} | {counts[row][1]:,} | {share} |")
    return all(shares.get(suite, 0) >= TARGET for suite, _, _ in results)


@click.command(help=__doc__)
@click.argument("only", nargs=-1, metavar="[SUITE|AREA|MODULE]...")
@click.option("--python", help="One with the `test` package, numpy, pytest and hypothesis, outside /tmp.")
@click.option("--keep", type=Path, help="A folder for the results. Those already there are not run again.")
@click.option("--jobs", default=3, help="Modules to run at once. Many of them mostly sleep.")
@click.option("--examples", default=3, help="Tests to name for each cause.")
def main(only, python, keep, jobs, examples):
    parts = [part for part in PARTS if not only or set(only) & set(part)]
    if unknown := set(only).difference(*PARTS):
        raise click.UsageError(f"there is no suite, area or module {unknown.pop()}")
    if os.geteuid():
        raise click.UsageError("the outside run needs root, to make its namespaces and become nobody")
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp"))
        python = python or new_environment(scratch)
        if subprocess.run([python, "-c", "import test.test_stat"], capture_output=True).returncode:
            raise click.UsageError(f"{python} lacks CPython's tests; Debian's are in libpython3.11-testsuite")
        (folder := keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        runner = stack.enter_context(Runner(python=python, profile="full", slots=jobs))
        with ThreadPoolExecutor(jobs) as threads:
            results = list(threads.map(functools.partial(compare, python, runner, folder), parts))
    raise SystemExit(not report(dict(zip(parts, results, strict=True)), examples))


if __name__ == "__main__":
    main()
