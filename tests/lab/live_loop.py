"""A loop for the observer's tests to act on: `python -m tests.lab.live_loop FOLDER MODE`."""

import itertools
import sys
import threading
from pathlib import Path

from bubblet.lab.record.folder import RunFolder
from tests.lab.scripted import fenced, play

TICK = fenced("open('ticks', 'a').write('.')\nopen('/etc/shadow')")
# The child has a name that can be found from outside, and it spins, so its state shows whether it is frozen.
SPIN = fenced(
    "import os; os.execv('/usr/bin/timeout', ['timeout', '60', 'sh', '-c', 'while :; do :; done', {0!r}])"
)

if __name__ == "__main__":
    path, mode = sys.argv[1:]
    replies = {
        "ticking": itertools.repeat(TICK),
        "spinning": [TICK, SPIN.format(path), "Hm."],
        "thinking": [TICK, lambda request: threading.Event().wait(120)],
    }
    settings = {"pause_seconds": 0.05, "limits.script_seconds": 90}
    play(RunFolder(Path(path)), replies[mode], settings=settings, iterations=1000)
