"""Coverage-guided fuzzing, with atheris: python -m benchmarks.fuzz [TARGET ...] [--seconds N]"""

import argparse
import itertools
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

import atheris

from benchmarks.fuzz import targets


def fuzz(name, target, seconds):
    """Never returns. The time is CPU time, so a busy host does as much as an idle one."""
    corpus = Path(tempfile.gettempdir(), f"bubblet-fuzz-{name}")  # kept, for the next run to start from
    corpus.mkdir(exist_ok=True)
    for number, sample in enumerate(target.samples):
        (corpus / f"seed-{number}").write_bytes(sample)
    dictionary = corpus / "words"
    dictionary.write_text(
        "".join('"\\x{}"\n'.format(word.hex(" ").replace(" ", "\\x")) for word in target.words)
    )
    counter, faults = itertools.count(), set()

    def check(data):
        if (count := next(counter)) % 64 == 0 and time.process_time() > seconds:
            print(f"{name:12}{count:10} inputs, {len(faults)} faults", flush=True)
            os._exit(bool(faults))
        try:
            target.check(data)
        except Exception as error:
            if (place := (type(error), *traceback.extract_tb(error.__traceback__)[-1][:2])) not in faults:
                faults.add(place)
                (kept := corpus / f"fault-{len(faults)}").write_bytes(data)
                print(kept, data[:300], traceback.format_exc(-3)[-1500:], sep="\n", flush=True)

    options = [
        "-max_len=2048",
        "-timeout=300",
        "-verbosity=0",
        "-close_fd_mask=2",
        f"-artifact_prefix={corpus}/",
    ]
    atheris.Setup([sys.argv[0], str(corpus), *options, *[f"-dict={dictionary}"] * bool(target.words)], check)
    atheris.Fuzz()


def main():
    with atheris.instrument_imports(include=["bubblet", "zipfile", "tarfile", "pickletools"]):
        known = targets()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--seconds", type=float, default=40)
    options, failed = parser.parse_args(), False
    for name, target in [(name, known[name]) for name in options.targets or known]:
        if not (pid := os.fork()):
            fuzz(name, target, options.seconds)
        failed |= bool(os.waitpid(pid, 0)[1])
    sys.exit(failed)


main()
