"""What the kernel offers this process, and who we are to it."""

import itertools
import os
import signal
from collections.abc import Iterable

from bubblet.engine.confine.kernel import NUMBERS, version
from bubblet.engine.host.commands import ask, own_python
from bubblet.engine.policy.policy import CAPABILITIES
from bubblet.model.errors import HostError

_OLDEST_KERNEL = (5, 14)
_GVISOR = "#1 SMP Sun Jan 10 15:06:54 PST 2016"  # it claims to be an old Linux, whatever the host runs
FILTER_REMEDY = (
    "under systemd, remove SystemCallFilter= from the service, or add: "
    "SystemCallFilter=@mount seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self "
    "sethostname ptrace"
)
# Each call does nothing with these arguments. A filter that kills for it takes only this child.
_TRY_CALLS = """import ctypes, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for name, number in zip(sys.argv[1::2], sys.argv[2::2]):
    print(name, flush=True)
    ctypes.CDLL(None).syscall(int(number), -1, -1, 0)"""


def read_text(path: str) -> str:
    """One of the kernel's files. Importing pathlib for this would take as long as two cases."""
    with open(path, errors="surrogateescape") as file:
        return file.read()


def check_kernel() -> None:
    """Raise HostError if this kernel is too old, or would kill us for what we are about to ask."""
    host = os.uname()
    if host.machine not in NUMBERS:
        raise HostError(f"bubblet confines on {' and '.join(NUMBERS)}, not on {host.machine}")
    if version() < _OLDEST_KERNEL:
        found = "gVisor's imitation" if host.version == _GVISOR else host.release
        raise HostError(f"bubblet needs Linux 5.14 or later, not {found}; use a service on another host")
    if _status("Seccomp") != "0":
        calls = [(name, str(NUMBERS[host.machine][name])) for name in ("seccomp", "landlock_create_ruleset")]
        answer = ask([own_python(), "-I", "-S", "-c", _TRY_CALLS, *itertools.chain(*calls)])
        if answer.code == -signal.SIGSYS:
            call = answer.output.strip().rpartition("\n")[2]
            raise HostError(f"a system call filter kills this process if it calls {call}; {FILTER_REMEDY}")


def is_host_root() -> bool:
    """Whether we are root with every uid to give, and not merely root of a user namespace."""
    mapping = "/proc/self/uid_map"
    return os.geteuid() == 0 and (not os.path.exists(mapping) or read_text(mapping).split()[:2] == ["0", "0"])


def require(capabilities: Iterable[str], purpose: str) -> None:
    held = int(_status("CapEff"), 16)
    if lacking := [f"CAP_{name}" for name in capabilities if not held >> CAPABILITIES[name] & 1]:
        raise HostError(
            f"root lacks {' and '.join(lacking)}, which {purpose} needs; grant what it lacks, "
            "or allow user namespaces and run as another user"
        )


def has_own_proc() -> bool:
    """Whether a pid means in /proc what it means to us."""
    return len(_status("NSpid").split()) < 2


def _status(field: str) -> str:
    return read_text("/proc/self/status").partition(f"\n{field}:")[2].partition("\n")[0].strip()
