"""The suite gives the same results in the background and under `nohup`."""

import subprocess
import sys

from tests.conftest import ROOT


def test_a_process_that_a_test_starts_ignores_and_blocks_no_signal():
    status = subprocess.check_output(["cat", "/proc/self/status"], text=True)
    masks = dict(line.split(":\t") for line in status.splitlines() if line.startswith("Sig"))
    standard = 2**31 - 1  # the C library keeps the next two for itself
    assert [int(masks[name], 16) & standard for name in ("SigIgn", "SigBlk")] == [0, 0]


def test_that_holds_however_pytest_was_started():
    deafened = ["env", "--ignore-signal=INT,QUIT,HUP,TERM", "--block-signal=USR1"]
    command = [*deafened, sys.executable, "-m", "pytest", __file__, "-k", "ignores_and_blocks"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
