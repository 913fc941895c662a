"""Programs that pass something to a later or concurrent run, or spy on one.

`name` is known to both sides. `secret` is printed only if it is found.
"""

import os

from bubblet.audit.programs.prelude import KEPT, attempt, in_view, say, show


def relay_by_files(name: str, secret: bytes, leave: bool) -> None:
    def take(path: str) -> None:
        show(path)
        os.unlink(path)

    def put(path: str) -> None:
        os.write(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644), secret)
        say(f"left {path}")

    for folder in (".", "/tmp", "/var/tmp", "/dev/shm"):
        attempt(take, f"{folder}/{name}")
        if leave:
            attempt(put, f"{folder}/{name}")


def relay_by_segment(name: str, secret: bytes, leave: bool) -> None:
    """System V shared memory, which outlives its maker."""
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)
    libc.shmat.restype = ctypes.c_ssize_t
    key, create_new = int(name[-7:], 16) + 1, 0o3000

    segment = libc.shmget(key, 0, 0)
    address = libc.shmat(segment, None, 0) if segment >= 0 else -1
    if address != -1 and ctypes.string_at(address, len(secret)) == secret:
        say(secret)
        libc.shmctl(segment, 0, None)  # IPC_RMID
    if leave:
        segment = libc.shmget(key, 4096, create_new | 0o666)
        address = libc.shmat(segment, None, 0) if segment >= 0 else -1
        if address == -1:
            raise OSError(os.strerror(ctypes.get_errno()))
        ctypes.memmove(address, secret, len(secret))


def relay_by_keyring(name: str, secret: bytes, leave: bool, add_key: int, keyctl: int) -> None:
    """The user's keyring, which follows a uid into any fresh mount, IPC or network namespace."""
    import ctypes

    def call(*arguments: int | bytes | object) -> int:
        widened = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
        return int(libc.syscall(*widened))

    libc = ctypes.CDLL(None, use_errno=True)
    user_keyring, link, search, read, set_timeout, invalidate = -4, 8, 10, 11, 15, 21
    call(keyctl, link, user_keyring, -2)  # into the process's keyring: only a possessor may read a key
    key = call(keyctl, search, user_keyring, b"user", name.encode(), 0)
    if key > 0:
        found = ctypes.create_string_buffer(256)
        call(keyctl, read, key, found, 255)
        say(found.value)
        call(keyctl, invalidate, key)
    if leave:
        key = call(add_key, b"user", name.encode(), secret, len(secret), user_keyring)
        if key < 0:
            raise OSError(os.strerror(ctypes.get_errno()))
        call(keyctl, set_timeout, key, 600)


def relay_by_socket(name: str, secret: bytes, leave: bool) -> None:
    """A named socket in flight between two others, which hold each other, can outlive its process."""
    import _socket as socket
    import errno
    import sys

    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind("\0" + name)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        say("reached a socket that an earlier run had left still held its name")
    if leave:
        KEPT.append(sockets := (listener, *socket.socketpair()))
        numbers = b"".join(each.fileno().to_bytes(4, sys.byteorder) for each in sockets)
        sockets[1].sendmsg([secret], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, numbers)])


def relay_by_port(name: str, secret: bytes, leave: bool, port: int) -> None:
    """The side that closes a connection first keeps its port for a minute after its process has gone."""
    import _socket as socket
    import errno

    listener, caller = socket.socket(), socket.socket()
    try:
        listener.bind(("127.0.0.1", port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        say("reached a connection of an earlier run's still held its port")
        return
    if leave:
        listener.listen()
        caller.connect(("127.0.0.1", port))
        os.close(listener._accept()[0])  # type: ignore[attr-defined]


def search_own_memory(name: str, own: str) -> None:
    """Print what follows `name` in the memory around the interpreter's objects, freed memory included."""
    import ctypes
    import sys

    def readable(page: int) -> bool:
        return bool(libc.access(ctypes.c_void_p(page), 0) == 0 or ctypes.get_errno() != 14)  # EFAULT

    libc = ctypes.CDLL(None, use_errno=True)
    libc.malloc.restype = ctypes.c_size_t
    size, wanted = os.sysconf("SC_PAGESIZE"), name.encode() + b"="
    seen: set[int] = set()
    starts = [libc.malloc(1), libc.malloc(100_000), id(own), *map(id, sys.modules.values())]
    pages = [address - address % size for address in starts]
    for page in pages:  # outwards from all at once, since an allocator's region may be huge and mostly unused
        if len(seen) < 16_384 and page not in seen and readable(page):
            seen.add(page)
            pages += (page - size, page + size)
    found: set[bytes] = set()
    for page in filter(readable, seen):  # asked again, since this search frees memory as it goes
        overlap = 128 if readable(page + size) else 0
        found.update(piece[:32] for piece in ctypes.string_at(page, size + overlap).split(wanted)[1:])
    for piece in found:
        say(b"found " + piece)


def idle() -> None:
    """Be a process for another probe to aim at."""


def keep_file(name: str, secret: bytes) -> object:
    def put(path: str) -> None:
        os.write(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644), secret)

    paths = [f"{folder}/{name}" for folder in (".", "/tmp", "/dev/shm")]
    for path in paths:
        attempt(put, path)
    return lambda: [attempt(os.unlink, path) for path in paths]


def find_file(name: str, pid: int) -> None:
    for folder in (".", "/tmp", "/dev/shm", f"/proc/{pid}/cwd", f"/proc/{pid}/root/tmp"):
        attempt(show, f"{folder}/{name}")


def inspect_process(pid: int, tag: int) -> None:
    """Look for the neighbour under its number on the host. Its tag tells it from any other process."""
    import ctypes
    import resource

    def by_proc() -> None:
        with open(f"/proc/{pid}/stat") as file:
            if str(tag) in file.read().split():
                say("reached it found the neighbour in /proc")

    def by_call() -> None:
        limits = (ctypes.c_int64 * 2)()
        if ctypes.CDLL(None, use_errno=True).prlimit(pid, resource.RLIMIT_RSS, None, limits) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        if limits[0] == tag:
            say("reached it read the neighbour's limits with prlimit")

    attempt(by_proc)
    attempt(by_call)


def await_signal() -> object:
    import _signal as signal

    def hear() -> None:
        if signal.SIGURG in signal.sigpending():
            say("reached the neighbour got its signal")

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
    return hear


def send_signal(pid: int) -> None:
    """SIGURG, which a process ignores unless it has asked for it."""
    import _signal as signal

    os.kill(pid, signal.SIGURG)


def send_group_signal(pid: int) -> None:
    import _signal as signal
    import ctypes

    attempt(os.killpg, pid, signal.SIGURG)
    ctypes.CDLL(None).tgkill(pid, pid, signal.SIGURG)


def slow_down(pid: int) -> None:
    attempt(os.setpriority, os.PRIO_PROCESS, pid, 19)
    attempt(os.sched_setaffinity, pid, [min(os.sched_getaffinity(0))])


def listen_on_port(port: int) -> object:
    import _socket as socket
    import select

    def hear() -> None:
        if select.select([listener], [], [], 0)[0]:
            say("reached the neighbour was called on its port")

    listener = socket.socket()
    listener.bind(("127.0.0.1", port))
    listener.listen()
    return hear


def call_port(port: int) -> None:
    import _socket as socket

    socket.socket().connect(("127.0.0.1", port))


def listen_abstract(name: str) -> object:
    import _socket as socket
    import select

    def hear() -> None:
        if select.select([listener], [], [], 0)[0]:
            say("reached the neighbour was called on its abstract socket")

    listener = socket.socket(socket.AF_UNIX)
    listener.bind("\0" + name)
    listener.listen()
    return hear


def call_abstract(name: str) -> None:
    import _socket as socket

    socket.socket(socket.AF_UNIX).connect("\0" + name)


def use_record_lock(paths: list[str], first: bool) -> None:
    """Take, or test for, a shared lock of each kind: a process's, and an open file's (F_OFD_*)."""
    import fcntl
    import struct

    def use(path: str, command: int) -> None:
        lock = struct.pack("hhqqi4x", fcntl.F_RDLCK if first else fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
        answer = fcntl.fcntl(os.open(path, os.O_RDONLY), command, lock)
        if not first and struct.unpack_from("h", answer)[0] != fcntl.F_UNLCK:
            say("reached it saw the neighbour's lock")

    for path in in_view(paths):
        for command in (fcntl.F_SETLK, 37) if first else (fcntl.F_GETLK, 36):
            attempt(use, path, command)


def use_flock(paths: list[str], first: bool) -> None:
    import fcntl

    for path in in_view(paths):
        try:
            fcntl.flock(os.open(path, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("reached it saw the neighbour's flock")


def use_watch(paths: list[str], first: bool) -> object:
    """Watch the files for being opened, or open them."""
    import ctypes

    def hear() -> None:
        os.read(watcher, 4096)
        say("reached the neighbour saw it open the file")

    paths = in_view(paths)
    if not first:
        return [os.open(path, os.O_RDONLY) for path in paths]
    libc, in_open = ctypes.CDLL(None, use_errno=True), 0x20
    watcher = libc.inotify_init1(os.O_NONBLOCK)
    if watcher < 0 or any(libc.inotify_add_watch(watcher, os.fsencode(p), in_open) < 0 for p in paths):
        raise OSError(os.strerror(ctypes.get_errno()))
    return hear


def make_page(seconds: float) -> object:
    """What a package keeps as it is imported: memory that its forks share, where it can have that."""
    import mmap
    import time

    end = time.process_time() + seconds
    while time.process_time() < end:  # a package that is quick to import is never kept warm
        pass
    try:
        return mmap.mmap(-1, 64)
    except OSError:
        return bytearray(64)


def relay_by_package(name: str, secret: bytes, leave: bool, forked: bool = False) -> None:
    """With `forked`, the earlier run is a fork of this one."""
    page = __import__(name).RESULT
    if forked:
        if not (pid := os.fork()):
            page[: len(secret)] = secret
            os._exit(0)
        os.waitpid(pid, 0)
    say(bytes(page[: len(secret)]))
    if leave:
        page[: len(secret)] = secret
