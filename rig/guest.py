"""What the guest does, as root, once systemd is up: become each host in turn, and check bubblet there."""

import json
import os
import shlex
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from pathlib import Path

USER_ID = 1000
PASSED = "rig: every check passed"

# Each command runs one more argument as a shell script.
SERVICE = "systemd-run --quiet --wait --pipe --collect"
HOSTS = {
    "login": "runuser --login user -c",
    "service": f"{SERVICE} --property=Delegate=yes sh -c",
}

_SLOWDOWN = 30
_ENVIRONMENT = (
    f"PATH=/opt/venv/bin:/usr/bin:/usr/sbin LANG=C.UTF-8 TERM=dumb CI=1 BUBBLET_TEST_SLOWDOWN={_SLOWDOWN}"
)
_PYTEST = (
    "python -m pytest -q --no-header --tb=short -p no:cacheprovider "
    "--disable-plugin-autoload -p pytest_timeout -o timeout=900"
)
_AUDIT = "python -m bubblet audit --profile=full --slots=2"
_HELD_BY_CGROUPS = "--only=spawn-processes --only=spin-cpu --only=exhaust-memory --only=outlive-run"
_CGROUP_TESTS = "rig/test_cgroups.py"
_ONE_CONFINEMENT_TEST = "tests/confinement/test_ten_items.py::test_a_case_has_no_privilege"
# The rest of the confinement tests are about signals to the supervisor and a busy host, and sleep a lot.
_CONFINEMENT_TESTS = (
    "tests/confinement/test_ten_items.py tests/confinement/test_outcomes.py -k 'not oversubscribed'"
)


def command_on(host: str, script: str) -> list[str]:
    """A command that runs `script` by way of the command `host`."""
    return [*shlex.split(host), f"cd /opt && export {_ENVIRONMENT} && {script}"]


def main() -> None:
    job = json.loads(Path("job.json").read_text())
    failed = []
    for title, host, script in _checks(job["hosts"], job["quick"], job["command"]):
        print(f"\n== Linux {os.uname().release}, {title}")
        began = time.monotonic()
        status = subprocess.run(command_on(host, script), stdin=subprocess.DEVNULL).returncode
        print(f"== {'FAILED' if status else 'passed'} in {time.monotonic() - began:.0f} s")
        failed += [title] * bool(status)
    print(f"rig: failed: {'; '.join(failed)}" if failed else PASSED)
    termios.tcdrain(sys.stdout)  # the power goes off as we exit


def _checks(hosts: list[str], quick: bool, command: list[str]) -> Iterator[tuple[str, str, str]]:
    for name in hosts:
        if command:
            yield f"{name}: {shlex.join(command)}", HOSTS[name], shlex.join(command)
        else:
            yield f"{name}: audit", HOSTS[name], f"{_AUDIT} {_HELD_BY_CGROUPS * quick}"
            tests = _ONE_CONFINEMENT_TEST if quick else _CONFINEMENT_TESTS
            yield f"{name}: tests", HOSTS[name], f"{_PYTEST} {_CGROUP_TESTS} {tests}"
    if not command:
        yield "other ways to start", "sh -c", f"{_PYTEST} rig/test_starts.py"


if __name__ == "__main__":
    main()
