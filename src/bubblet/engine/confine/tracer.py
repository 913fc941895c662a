"""Following every process and thread of a case with ptrace, where no cgroup does that.

The kernel reports each birth and each death to the tracer before anyone else, and kills them all if the
tracer dies. So none goes uncounted or gets away. The tracer decides on registers alone, and reads no memory.
"""

from __future__ import annotations

import _signal
import ctypes
import errno
import os
import time
from _struct import pack

from . import kernel as k
from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_CONT, _GETEVENTMSG, _GETREGSET, _SETREGSET, _SEIZE, _LISTEN = 7, 0x4201, 0x4204, 0x4205, 0x4206, 0x4208
_FORK, _VFORK, _CLONE, _EXEC, _SECCOMP, _STOP = 1, 2, 3, 4, 7, 128
_EXITKILL = 1 << 20
_OPTIONS = _EXITKILL | sum(1 << event for event in (_FORK, _VFORK, _CLONE, _EXEC, _SECCOMP))
_THREADS_TOO = 0x40000000
_ANY_NEWS = os.WEXITED | os.WSTOPPED | os.WNOWAIT | _THREADS_TOO
_EVENTS_AT_A_TIME = 32  # then the server listens to the supervisor again

# Among the general registers, the places of a call's first argument and of its result. Then the set of
# registers that holds the call's number, and its place there.
_REGISTERS = {"x86_64": (14, 10, 1, 15), "aarch64": (0, 0, 0x404, 0)}
_GENERAL = 1
# On x86-64, the calls that wait for the supervisor: mmap, chmod, fchmod, fchmodat and utimensat.
_HEARD = {"x86_64": (9, 90, 91, 268, 280), "aarch64": ()}
_RESTART_IF_ASKED, _RESTART = -512, -513


class Tracer:
    """Follows one case at a time. `events` is readable when `attend` has work."""

    def __init__(self) -> None:
        k.prctl(k.PR_SET_CHILD_SUBREAPER, 1)
        sigchld = pack("Q", 1 << _signal.SIGCHLD - 1)
        self.events = k.syscall("signalfd4", -1, sigchld, len(sigchld), os.O_NONBLOCK | os.O_CLOEXEC)
        self._argument, self._result, self._number_set, self._number = _REGISTERS[os.uname().machine]
        self._heard = _HEARD[os.uname().machine]
        self._registers = (ctypes.c_int64 * 34)()
        self._message = ctypes.c_ulong()
        self._begin(0)

    def _begin(self, most_tasks: int) -> None:
        self._most_tasks = most_tasks
        self._alive: set[int] = set()
        self._stopped: set[int] = set()
        self._forking: set[int] = set()  # let through, and not heard from since
        self._execed: set[int] = set()
        self._lenders: dict[int, int] = {}  # for each child of a vfork, the parent whose memory it still has
        self._zombies: set[int] = set()  # each holds a process id until its parent waits
        self._cpu_seconds, self._refused = 0.0, False

    def trace(self, fork: Callable[[], int], most_tasks: int) -> int:
        """Call `fork`, but have the child go on only once it is traced."""
        self._begin(most_tasks)
        held, release = os.pipe()
        k.prctl(k.PR_SET_DUMPABLE, 1)  # inherited, and without it we may not trace the child
        if (child := fork()) == 0:
            os.close(release)
            if not os.read(held, 1):
                os._exit(1)
            return 0
        k.prctl(k.PR_SET_DUMPABLE, 0)
        k.syscall("ptrace", _SEIZE, child, 0, _OPTIONS)
        _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGCHLD])
        self._alive.add(child)
        self._publish()
        os.write(release, b"1")
        os.close(held)
        os.close(release)
        return child

    def attend(self, program: int) -> bool:
        """Deal with what has happened. True once `program` has ended, which is then left to be reaped."""
        try:  # noqa: SIM105
            os.read(self.events, 128)
        except BlockingIOError:
            pass
        for _ in range(_EVENTS_AT_A_TIME):
            if (news := os.waitid(os.P_ALL, 0, _ANY_NEWS | os.WNOHANG)) is None:
                break
            if news.si_code == os.CLD_TRAPPED:
                self._resume(news.si_pid, news.si_status & 0xFF, news.si_status >> 8)
            elif news.si_pid == program:
                self._count_death(program)
                return True
            else:
                self._reap(news.si_pid)
        else:
            os.kill(os.getpid(), _signal.SIGCHLD)  # there may be more
        self._publish()
        return False

    def signal_all(self, number: int) -> None:
        for task in self._alive:  # its id stays its own until we have waited for it
            try:
                if self._traces(task):
                    os.kill(task, number)
            except ProcessLookupError:
                pass  # a thread that has called exec meanwhile

    def finish(self, init: int) -> None:
        """Kill what is left, and return when nothing is: not the `init`, or with none, no child at all."""
        self.signal_all(_signal.SIGKILL)
        task = -1
        while task != init:
            try:
                news = os.waitid(os.P_ALL, 0, _ANY_NEWS)
            except ChildProcessError:
                break
            if news and news.si_code == os.CLD_TRAPPED:  # born just now, and yet to run
                os.kill(news.si_pid, _signal.SIGKILL)
            elif news:
                self._reap(task := news.si_pid)
        self._alive.clear()
        self._publish()
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGCHLD])

    def _resume(self, task: int, number: int, event: int) -> None:
        admitted = task in self._forking
        self._alive.add(task)
        self._forking.discard(task)
        self._stopped.discard(task)
        try:
            os.waitid(os.P_PID, task, os.WSTOPPED | os.WNOHANG | _THREADS_TOO)  # ptrace needs some heard
            if not event:
                self._restart_interrupted(task)
            if event == _STOP and number != _signal.SIGTRAP:
                self._stopped.add(task)
                k.syscall("ptrace", _LISTEN, task, 0, 0)
                return
            if event and event != _STOP:
                k.syscall("ptrace", _GETEVENTMSG, task, 0, ctypes.byref(self._message))
                self._on_event(task, event, self._message.value, admitted)
            if task not in self._lenders.values():
                k.syscall("ptrace", _CONT, task, 0, 0 if event else number)
        except (ProcessLookupError, ChildProcessError):
            pass  # it has been killed meanwhile, which we shall hear of

    def _on_event(self, task: int, event: int, message: int, admitted: bool) -> None:
        if event == _EXEC:
            self._forget(task)
            self._forget(message)  # a thread that calls exec takes its process's id
            self._alive.add(task)
            self._execed.add(task)
        elif event != _SECCOMP:
            (self._alive if self._traces(message) else self._zombies).add(message)
            if not admitted:  # RLIMIT_NPROC decides instead, and we would never hear it refuse the next
                self._refused |= not self._has_room()
            # It would wait anyway. Held here, /proc shows why, so that its memory is not counted twice.
            if event == _VFORK and message in self._alive - self._execed:
                self._lenders[message] = task
        elif message == wire.NAMES_TASK:
            if not self._is_own_target(target := self._first_argument(task)):
                unreaped = target in self._zombies and _group_of(target) is not None
                self._refuse(task, 0 if unreaped else errno.ESRCH)
        elif message != wire.NEW_TASK:
            self._refuse(task, errno.EPERM)
        elif self._has_room():
            self._forking.add(task)
        else:
            self._refused = True
            self._refuse(task, errno.EAGAIN)

    def _has_room(self) -> bool:
        room = self._most_tasks - len(self._alive) - len(self._forking)
        if len(self._zombies) >= room:
            self._zombies = {pid for pid in self._zombies if _group_of(pid) is not None}
        return len(self._zombies) < room

    def _is_own_target(self, target: int) -> bool:
        """A case has a session of its own, so a process group with one of its members has only such."""
        if target < -1:
            return any(_group_of(task) == -target for task in self._alive)
        return target == 0 or (target > 0 and self._traces(target))

    def _traces(self, task: int) -> bool:
        try:
            os.waitid(os.P_PID, task, _ANY_NEWS | os.WNOHANG)
        except ChildProcessError:
            return False
        return True

    def _restart_interrupted(self, task: int) -> None:
        """A signal would end such a call with EINTR, which no program expects of it."""
        size, registers = self._move_registers(_GETREGSET, task, _GENERAL), self._registers
        try:
            if registers[self._result] == _RESTART_IF_ASKED and registers[self._number] in self._heard:
                registers[self._result] = _RESTART
                self._move_registers(_SETREGSET, task, _GENERAL, size)
        finally:
            ctypes.memset(registers, 0, ctypes.sizeof(registers))

    def _first_argument(self, task: int) -> int:
        self._move_registers(_GETREGSET, task, _GENERAL)
        argument = ctypes.c_int(self._registers[self._argument]).value
        ctypes.memset(self._registers, 0, ctypes.sizeof(self._registers))  # later cases inherit our memory
        return argument

    def _refuse(self, task: int, error: int) -> None:
        """Skip the call that `task` has stopped at, and give it this error."""
        for kind, place, value in ((self._number_set, self._number, -1), (_GENERAL, self._result, -error)):
            size = self._move_registers(_GETREGSET, task, kind)
            self._registers[place] = value
            try:
                self._move_registers(_SETREGSET, task, kind, size)
            finally:
                ctypes.memset(self._registers, 0, ctypes.sizeof(self._registers))

    def _move_registers(self, request: int, task: int, kind: int, size: int = 0) -> int:
        span = (ctypes.c_size_t * 2)(
            ctypes.addressof(self._registers), size or ctypes.sizeof(self._registers)
        )
        k.syscall("ptrace", request, task, kind, span)
        return int(span[1])

    def _reap(self, task: int) -> None:
        self._count_death(task)
        os.waitid(os.P_PID, task, _ANY_NEWS & ~os.WNOWAIT)

    def _count_death(self, task: int) -> None:
        if task not in self._alive:  # ours, or an orphan that we have counted and now get a second time
            return
        self._forget(task)
        try:
            self._cpu_seconds += time.clock_gettime(~task << 3 | 2)  # the CPU clock of that process
        except OSError as error:
            if error.errno != errno.EINVAL:  # a thread, whose time is in its process's
                raise
        else:
            self._zombies.add(task)

    def _forget(self, task: int) -> None:
        for tasks in (self._alive, self._stopped, self._forking, self._execed):
            tasks.discard(task)
        lender = self._lenders.pop(task, 0)
        self._lenders = {child: parent for child, parent in self._lenders.items() if parent != task}
        try:
            if lender:
                k.syscall("ptrace", _CONT, lender, 0, 0)
        except ProcessLookupError:
            pass

    def _publish(self) -> None:
        counts = len(self._stopped), len(self._lenders), len(self._alive)
        heading = wire.LEDGER.pack(self._cpu_seconds, self._refused, *counts)
        os.pwrite(wire.LEDGER_FD, heading + pack(f"{len(self._alive)}i", *self._alive), 0)


def _group_of(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except ProcessLookupError:
        return None
