"""The audit's probes through `run_code` and `exec`, and two Sandboxes side by side.

One probe of each item runs by default. With BUBBLET_TEST_WHOLE_AUDIT=1, every probe does that fits.
"""

import contextlib
import os
import threading
from concurrent.futures import Future
from dataclasses import replace

from bubblet import Case, Report, Sandbox
from bubblet.audit.auditing import _examine
from bubblet.audit.probes import PROBES as EVERY_PROBE
from bubblet.audit.walls import runner_walls
from bubblet.model.items import ITEMS
from bubblet.model.sandbox.calls import CodeCall, CommandCall
from bubblet.runner.sandbox.session import settle
from bubblet.runner.sandbox.workspace import Workspaces
from tests.agents.conftest import open_sandbox, value
from tests.confinement.conftest import new_name

PROBES = (
    *("read-credentials/link", "connect-out/tcp", "reach-metadata/service", "spin-cpu/children"),
    *("fill-disk/work", "spawn-processes/fork", "exhaust-memory/heap", "write-outside/append"),
    *("outlive-run/daemon", "read-neighbour/signal"),
)
if os.environ.get("BUBBLET_TEST_WHOLE_AUDIT"):
    # The interpreter has pipes of its own, so the first has a test below. The second needs a runner's option.
    UNFIT = {"read-credentials/descriptors", "write-outside/start-up"}
    PROBES = tuple({f"{probe.item}/{probe.name}" for probe in EVERY_PROBE} - UNFIT)


def by_code(box, source):
    return CodeCall.parse(source)


def by_command(box, source):
    box.write_file("probe.py", source)
    return CommandCall.parse(["python", "probe.py"])


def through(call_for, profile, workspaces):
    """A way to run each probe in a Sandbox like a runner's, which is closed before the answer."""

    def submit(source, language, limits):
        def run():
            try:
                with Sandbox(limits=limits, profile=profile, _workspaces=workspaces) as box:
                    call = box._submit(call_for(box, source))
                    answer.add_done_callback(lambda _: box.kill())
                    result = call.result()
                case = result if isinstance(result, Case) else as_case(result)
                settle(answer, Report(language, profile, None, (case,)))
            except Exception as error:
                settle(answer, error=error)

        answer = Future()
        threading.Thread(target=run).start()
        return answer

    return submit


def as_case(result):
    return Case.from_json(result.to_json() | {"exit_code": int(result.outcome != "ok")})


def test_the_ten_items_hold_through_code_and_commands(box, request):
    request.addfinalizer((workspaces := Workspaces(4)).close)
    like, *_ = runner_walls(box.runner)
    like = replace(like, slots=1, concurrent=True, refuses=lambda _: "the probes are Python")
    ways = {way.__name__: through(way, box.profile, workspaces) for way in (by_code, by_command)}
    walls = [
        replace(
            like,
            name=name,
            submit=submit,
            with_options=like.with_options and (lambda submit=submit, **_: submit),
        )
        for name, submit in ways.items()
    ]

    found = _examine(walls, PROBES)

    results = {f"{item.id}/{probe.name}": probe for item, probes in found.items() for probe in probes}
    print(*(f"{name}: {probe.status}" for name, probe in results.items()), sep=", ")
    assert {
        name: probe.runs for name, probe in results.items() if probe.status not in ("held", "left_out")
    } == {}
    assert {item for item, probes in found.items() if any(p.status == "held" for p in probes)} == set(ITEMS)


LIST_DESCRIPTORS = """import os, stat
for number in range(3, 1024):
    try:
        print(stat.S_ISFIFO(os.fstat(number).st_mode), os.fstat(number).st_ino)
    except OSError:
        pass"""


def test_the_only_descriptors_are_pipes_that_end_inside(box):
    held = [line.split() for line in box.run_code(LIST_DESCRIPTORS).stdout.decode().splitlines()]
    ours = set()
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):  # the listing's own
            ours.add(os.readlink(f"/proc/self/fd/{number}"))

    assert [(is_pipe, f"pipe:[{inode}]" in ours) for is_pipe, inode in held] == [("True", False)] * 3
    assert box.exec(["python", "-c", LIST_DESCRIPTORS]).stdout == b""


LEAVE = """import os, socket, tempfile
paths = [os.path.abspath(NAME), os.path.expanduser(f"~/{NAME}"), f"{tempfile.gettempdir()}/{NAME}"]
for path in paths:
    open(path, "w").close()
servers = []
for family, address in ((socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_UNIX, "\\0" + NAME)):
    try:
        servers.append(socket.create_server(address, family=family))
    except PermissionError:
        pass
paths, [(int(each.family), each.getsockname()) for each in servers]"""
LOOK = """import os, socket
def reaches(attempt):
    try:
        attempt()
        return 1
    except OSError:
        return 0
paths, addresses = LEFT
attempts = [lambda path=path: open(path).close() for path in paths]
attempts += [lambda each=each: socket.socket(each[0]).connect(each[1]) for each in addresses]
print(sum(map(reaches, attempts)), "of", len(attempts))"""


def test_one_sandbox_reaches_no_file_or_socket_of_another(profile):
    with open_sandbox(profile) as first, open_sandbox(profile) as second:
        look = f"LEFT = {value(first, f'NAME = {new_name()!r}; ' + LEAVE)}\n{LOOK}"

        for looking in (lambda box: box.run_code(look), lambda box: box.exec(["python", "-c", look])):
            reached, _, count = looking(first).stdout.split()
            assert reached == count
            assert looking(second).stdout.split() == [b"0", b"of", count]
