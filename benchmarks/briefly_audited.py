"""`bubblet` with its start-up audit cut to one probe, for tests and benchmarks that start it many times.

While the file named by BREACH_IF_EXISTS exists, that probe's item is reported as breached. With a folder in
BRIEF_AUDITS, the probe is played once for each policy, and later starts read its result from there.
"""

import dataclasses
import os
import pickle
import sys
from pathlib import Path

if __name__ == "__main__":
    del sys.path[0]  # this folder, whose modules could hide others

    import bubblet.audit
    from bubblet.cli import main

    def play(runner, whole=bubblet.audit.audit):
        return whole(runner, only="read-credentials/descriptors")

    def play_once(runner, folder):
        if not (kept := Path(folder, runner.policy_digest)).exists():
            Path(folder, str(os.getpid())).write_bytes(pickle.dumps(play(runner)))
            Path(folder, str(os.getpid())).rename(kept)
        return pickle.loads(kept.read_bytes())

    def brief(runner):
        found = play_once(runner, folder) if (folder := os.environ.get("BRIEF_AUDITS")) else play(runner)
        if not os.path.exists(os.environ.get("BREACH_IF_EXISTS", "")):
            return found
        breached = dataclasses.replace(found.items[0], status=bubblet.audit.Status.BREACHED)
        return dataclasses.replace(found, items=(breached,))

    bubblet.audit.audit = brief
    main(prog_name="bubblet")
