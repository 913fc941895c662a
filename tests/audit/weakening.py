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
        "policy/rlimits", "rlimits", f"return [r for r in original(*a, **kw) if r[0] != resource.{name}]"
    )


def changed_root(change):
    return wrap("policy/mounts", "root_of", f"root, links = original(*a, **kw)\n{change}\nreturn root, links")


def _without_option(name):
    kept = f"o for o in original(*a, **kw).split(',') if not o.startswith('{name}=')"
    return wrap("policy/rlimits", "tmpfs_options", f"return ','.join({kept})")


REMOVALS = {
    "landlock": [skip("confine/landlock", "restrict_paths")],
    "allow-list": [skip("confine/launcher", "inherit_filters")],
    "case-filter": [skip("confine/case", "filter_syscalls")],
    "inert-locks": [skip("confine/launcher", "disarm_locks")],
    # HOME is an empty folder of the test's. The rest of the host stays out of sight.
    "hidden-host": [changed_root("root['mounts'][os.environ['HOME']] = (os.environ['HOME'], False)")],
    "overlay": [wrap("confine/root", "_expose", "return original(*a[:2], False)")],
    "read-only": [assign("confine/root", "_READ_ONLY", "k.MOUNT_ATTR_NOSUID")],
    "fresh-shm": [changed_root("del root['links']['/dev/shm']; root['volumes']['/dev/shm'] = 'mode=777'")],
    # The server would wait for the namespace to have no sockets, which a shared one always has.
    "network-namespace": [
        assign("confine/kernel", "CLONE_NEWNET", 0),
        skip("confine/server", "_Server.collect_sockets"),
    ],
    "ipc-namespace": [assign("confine/kernel", "CLONE_NEWIPC", 0)],
    "case-pid-namespace": [skip("confine/server", "_Server.start_init", 0)],
    "pid-namespaces": [
        skip("confine/server", "_Server.start_init", 0),
        skip("confine/launcher", "become_init"),
    ],
    "own-uid": [wrap("confine/case", "drop_privileges", "original(0x7000_0000)")],
    "no-privileges": [skip("confine/case", "drop_privileges")],
    "no-new-privileges": [skip("confine/launcher", "forbid_new_privileges")],
    "clean-environment": [
        wrap("policy/policy", "Policy._environment", "return dict(os.environ) | original(*a, **kw)")
    ],
    "closed-descriptors": [
        wrap(
            "confine/case",
            "close_descriptors",
            "[os.dup2(fd, number) for number, fd in enumerate(kw['keep'])]",
        )
    ],
    "ignorant-server": [
        wrap(
            "confine/server",
            "_Server.run_case",
            "vars(a[0]).setdefault('read', []).append(os.pread(a[2][a[1]], 65536, 0))\n"
            "return original(*a, **kw)",
        )
    ],
    "socket-collection": [skip("confine/server", "_Server.collect_sockets")],
    "scratch-size": [_without_option("size")],
    "scratch-inodes": [_without_option("nr_inodes")],
    "output-cap": [wrap("runner/streams", "Stream.__init__", "original(a[0], 1 << 20, *a[2:], **kw)")],
    "pids-max": [wrap("confine/cgroups", "Cgroup.begin", "return original(a[0], a[1], 4096)")],
    "memory-limit": [wrap("confine/cgroups", "Cgroup.begin", "return original(a[0], 1 << 30, a[2])")],
    "cpu-account": [
        skip("confine/cgroups", "Cgroup.cpu_seconds", 0),
        skip("runner/procfs", "Processes.cpu_seconds", 0),
    ],
    "memory-account": [skip("runner/procfs", "Processes.memory_bytes", 0)],
    "wall-clock": [skip("runner/execution", "_Execution._out_of_wall_time", False)],
    "rlimit-nproc": [without_rlimit("RLIMIT_NPROC")],
    "rlimit-cpu": [without_rlimit("RLIMIT_CPU")],
    "rlimit-as": [without_rlimit("RLIMIT_AS")],
}


def weakened_copy(folder, removals, part=""):
    """Copy the package, or one part of it, to `folder`/bubblet, and return that."""
    package = folder / "bubblet"
    shutil.copytree(Path(bubblet.__file__).parent / part, package / part, dirs_exist_ok=True)
    for module, text in removals:
        path = package / f"{module}.py"
        path.write_text(f"{path.read_text()}\n{text}\n")
    return package


def run_weakened(folder, home, names, *arguments):
    """Run a weakened bubblet in mount, IPC and network namespaces of its own, where it can harm nothing."""
    weakened_copy(folder, [removal for name in names for removal in REMOVALS[name]])
    apart = ["unshare", "--mount", "--ipc", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    environment = {"PYTHONPATH": str(folder), "HOME": str(home), "PATH": os.defpath + ":/usr/sbin:/sbin"}
    command = [*apart, sys.executable, "-m", "bubblet", *arguments]
    return subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
