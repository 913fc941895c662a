"""Each line that `bubblet policy` prints is what a real case meets."""

import json
import tempfile
import venv

import pytest

from bubblet import Runner, Sandbox
from bubblet.engine.policy.profiles import PROFILES

LOOK = """
import errno, json, os, resource, stat, sys
def works(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return error.errno == errno.ENXIO  # /dev/tty, before it has a terminal
    return True
def access(path):
    if path == "/dev/pts":
        return "write" if works(os.openpty) else None
    if not os.path.isdir(path):
        read, write = (works(os.open, path, flags) for flags in (os.O_RDONLY, os.O_WRONLY))
        return "write" if write else "read" if read else None
    if works(os.mkdir, f"{path}/new"):
        return "write"
    return ("list" if path == "/" else "read") if works(os.listdir, path) else None
paths = json.load(sys.stdin)
real_paths = set(map(os.path.realpath, paths))  # what the host has under /tmp is behind a link
def unlisted(folder):
    for entry in os.scandir(folder) if works(os.listdir, folder) else ():
        if entry.path not in real_paths and not entry.is_symlink():
            yield from unlisted(entry.path) if entry.is_dir() else [entry.path]
print(json.dumps({
    "mounts": {path: access(path) for path in paths},
    "unlisted": list(unlisted("/")),
    "environment": dict(os.environ),
    "open_files": resource.getrlimit(resource.RLIMIT_NOFILE)[0],
}))
"""


def compare(policy, run):
    printed = {mount["path"]: mount["access"] for mount in policy["mounts"]["python"]}
    case = run(LOOK, json.dumps(list(printed)))
    assert case.stdout, case.stderr
    assert json.loads(case.stdout) == {
        "mounts": printed,
        "unlisted": [],
        "environment": policy["environment"]["python"],
        "open_files": policy["open_files"],
    }


@pytest.mark.parametrize("profile", PROFILES)
def test_every_printed_path_has_the_printed_access_and_no_other_is_there(profile):
    with Runner(slots=1, profile=profile) as runner:
        for cold in (False, True):
            compare(runner.policy(), lambda source, stdin: runner.run(source, [stdin], cold=cold).cases[0])  # noqa: B023


def test_so_too_for_an_interpreter_under_tmp():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        venv.create(f"{folder}/venv", symlinks=True)
        with Runner(slots=1, python=f"{folder}/venv/bin/python") as runner:
            compare(runner.policy(), lambda source, stdin: runner.run(source, [stdin]).cases[0])


@pytest.mark.needs("namespaces")
def test_so_too_in_a_sandbox():
    with Sandbox(files={"/opt/note": "planted", "/etc/hosts": "planted"}) as sandbox:
        compare(sandbox.policy(), lambda source, stdin: sandbox.run(source, stdin).case)
