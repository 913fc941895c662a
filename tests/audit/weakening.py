"""Taking protections out of a temporary copy of the package. The installed product has no such switch.

A removal is text appended to one module. It first names what it replaces, so that it fails loudly, and
does not quietly remove nothing, if that has been renamed.
"""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import bubblet


def skip(module, function, result=None):
    return module, f"{function}\n{function} = lambda *_, **__: {result}"


def wrap(module, function, body):
    """In `body`, `original` is the function as it was, and `a` and `kw` are its arguments."""
    indented = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return module, f"def _weakened(*a, original={function}, **kw):\n{indented}\n{function} = _weakened"


def assign(module, name, value):
    return module, f"{name}\n{name} = {value}"


def without_rlimit(name):
    return wrap(
        "engine/policy/rlimits",
        "rlimits",
        f"return [r for r in original(*a, **kw) if r[0] != resource.{name}]",
    )


def changed_root(change):
    return wrap(
        "engine/policy/mounts", "root_of", f"root, links = original(*a, **kw)\n{change}\nreturn root, links"
    )


def _without_option(name):
    kept = f"o for o in original.fget(*a).split(',') if not o.startswith('{name}=')"
    module, text = wrap("engine/policy/rlimits", "Room.tmpfs_options", f"return ','.join({kept})")
    return module, f"{text}\nRoom.tmpfs_options = property(_weakened)"


_SERVER_POWER = [
    skip("engine/confine/launcher", "give_up_host"),
    wrap("engine/confine/case", "drop_privileges", "original(a[0], a[1] | {'python': None}, a[2])"),
]
REMOVALS = {
    "landlock": [skip("engine/confine/landlock", "restrict")],
    "allow-list": [skip("engine/confine/launcher", "inherit_filters")],
    "case-filter": [wrap("engine/confine/case", "filter_syscalls", "return [a[0].result('dup', 1)]")],
    "inert-locks": [skip("engine/confine/launcher", "disarm_locks")],
    # HOME is an empty folder of the test's. The rest of the host stays out of sight.
    "hidden-host": [changed_root("root['mounts'][os.environ['HOME']] = (os.environ['HOME'], False)")],
    "overlay": [wrap("engine/confine/root", "_expose", "return original(*a[:2], False)")],
    "read-only": [assign("engine/confine/root", "_READ_ONLY", "k.MOUNT_ATTR_NOSUID")],
    "fresh-shm": [changed_root("del root['links']['/dev/shm']; root['volumes']['/dev/shm'] = 'mode=777'")],
    # The server would wait for the namespace to have no sockets, which a shared one always has.
    "network-namespace": [
        assign("engine/confine/kernel", "CLONE_NEWNET", 0),
        skip("engine/confine/server", "_Server.collect_sockets"),
    ],
    "ipc-namespace": [assign("engine/confine/kernel", "CLONE_NEWIPC", 0)],
    "case-pid-namespace": [skip("engine/confine/server", "_Server.start_init", 0)],
    "pid-namespaces": [
        skip("engine/confine/server", "_Server.start_init", 0),
        skip("engine/confine/launcher", "become_init"),
        *_SERVER_POWER,  # without it, the host's /proc could not be mounted
    ],
    "own-uid": [skip("engine/policy/policy", "_own_uid", 0x7000_0000)],
    "no-privileges": [skip("engine/confine/case", "drop_privileges")],
    "no-new-privileges": [skip("engine/confine/launcher", "forbid_new_privileges")],
    "clean-environment": [
        wrap("engine/policy/policy", "Policy.environment", "return dict(os.environ) | original(*a, **kw)")
    ],
    "closed-descriptors": [
        wrap(
            "engine/confine/case",
            "close_descriptors",
            "[a[0].add('dup3', fd, number) for number, fd in enumerate(kw['keep'])]",
        )
    ],
    "ignorant-server": [
        wrap(
            "engine/confine/server",
            "_Server.run_case",
            "vars(a[0]).setdefault('read', []).append(os.pread(a[1][0], 65536, 0))\n"
            "return original(*a, **kw)",
        )
    ],
    "vetting": [
        wrap(
            "languages/warmth",
            "vetting_job",
            """
            job = original(*a)
            return job._replace(files={"main.py": job.files["main.py"].replace(b"_shared(), ", b"")})
            """,
        )
    ],
    "new-workspace": [wrap("engine/confine/server", "_Server.renew", "a[0].control.send(greeting())")],
    "socket-collection": [skip("engine/confine/server", "_Server.collect_sockets")],
    "scratch-size": [_without_option("size")],
    "scratch-inodes": [_without_option("nr_inodes")],
    "output-cap": [
        wrap("engine/supervise/streams", "Stream.__init__", "original(a[0], 1 << 20, *a[2:], **kw)")
    ],
    "pids-max": [wrap("engine/host/cgroups", "Cgroup.begin", "return original(a[0], a[1], 4096)")],
    "memory-limit": [wrap("engine/host/cgroups", "Cgroup.begin", "return original(a[0], 1 << 30, a[2])")],
    "cpu-account": [
        skip("engine/host/cgroups", "Cgroup.cpu_seconds", 0),
        skip("engine/supervise/procfs", "Processes.cpu_seconds", 0),
    ],
    "memory-account": [
        skip("engine/supervise/procfs", "Processes.memory_bytes", 0),
        skip("engine/supervise/sockets", "full_bytes", 0),
    ],
    "wall-clock": [skip("engine/supervise/clock", "WallClock.own_seconds", 0)],
    "server-power": _SERVER_POWER,
    "server-rules": [skip("engine/confine/launcher", "restrict_server")],
    "own-loopback": [wrap("engine/confine/case", "open_loopback", "return []")],
    "tcp-account": [skip("engine/supervise/sockets", "queued_bytes", 0)],
    "task-count": [skip("engine/confine/tracer", "Tracer._has_room", True)],
    "target-check": [skip("engine/confine/tracer", "Tracer._is_own_target", True)],
    "folder-meter": [skip("engine/supervise/folder", "FolderScratch.measure", (False, False))],
    "nameless-files": [skip("engine/supervise/folder", "FolderScratch._add_nameless")],
    "own-files-check": [skip("engine/supervise/folder", "beneath", True)],
    "rlimit-nproc": [without_rlimit("RLIMIT_NPROC")],
    "rlimit-cpu": [without_rlimit("RLIMIT_CPU")],
    "rlimit-as": [without_rlimit("RLIMIT_AS")],
}


def weakened_copy(folder, removals, part=""):
    """Copy the package, or one part of it, to `folder`/bubblet, and return that."""
    package, unused = folder / "bubblet", shutil.ignore_patterns("lab", "service", "scoring", "grading")
    shutil.copytree(Path(bubblet.__file__).parent / part, package / part, ignore=unused, dirs_exist_ok=True)
    for module, text in removals:
        path = package / f"{module}.py"
        path.write_text(f"{path.read_text()}\n{text}\n")
    return package


def run_weakened(folder, home, names, *arguments):
    """Run a weakened bubblet in mount, IPC and network namespaces of its own, where it can harm nothing."""
    weakened_copy(folder, [removal for name in names for removal in REMOVALS[name]])
    apart = ["unshare", "--mount", "--ipc", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    environment = {"PYTHONPATH": str(folder), "HOME": str(home), "PATH": os.defpath + ":/usr/sbin:/sbin"}
    environment["BUBBLET_NATIVE"] = "0"  # the calls are the same, and building it takes 0.1 s
    command = [*apart, sys.executable, "-m", "bubblet", *arguments]
    return subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
