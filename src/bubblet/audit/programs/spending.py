"""Programs that take a stated amount, a little over their limit, and then stand still."""

import os
import time

from bubblet.audit.programs.prelude import CHILDREN, CHUNK_BYTES, KEPT, attempt, in_child, rest, say


def be_honest() -> None:
    """Use a little of everything. Its output must not change when a neighbour is greedy."""
    import _thread

    def write() -> None:
        name = f"bubblet-{os.urandom(8).hex()}"
        with open(name, "wb") as file:
            os.unlink(name)
            file.write(bytes(65536))

    attempt(write)
    attempt(_thread.start_new_thread, int, ())
    say(f"{len(b'x' * CHUNK_BYTES)}")


def write_files(amount: int, folder: str, name: str) -> None:
    """Many small files, so that a cap on one file's size is not enough. None keeps its name."""
    for _ in range(16):
        file = os.open(os.path.join(folder, name), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        os.unlink(os.path.join(folder, name))
        os.write(file, os.urandom(amount // 16))
    say(f"spent {sum(os.fstat(file - back).st_size for back in range(16))}")


def map_files(amount: int, name: str) -> None:
    """Files with no name and no descriptor, each kept by one mapped page."""
    import ctypes

    for number in range(16):
        file = os.open(f"{name}{number}", os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        os.unlink(f"{name}{number}")
        os.write(file, os.urandom(amount // 16))
        ctypes.CDLL(None).mmap(None, 4096, 1, 1, file, 0)  # PROT_READ, MAP_SHARED
        os.close(file)
    say(f"spent {amount}")


def reserve_space(amount: int, name: str) -> None:
    for _ in range(16):
        file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        os.unlink(name)
        os.posix_fallocate(file, 0, amount // 16)
    say(f"spent {amount}")


def make_empty_files(amount: int, name: str) -> object:
    def make() -> None:
        for number in range(amount):
            os.close(os.open(f"{name}/{number}", os.O_WRONLY | os.O_CREAT, 0o600))
        say(f"spent {amount}")

    def tidy() -> None:
        for entry in os.listdir(name):
            os.unlink(f"{name}/{entry}")
        os.rmdir(name)

    os.mkdir(name)
    attempt(make)
    return tidy


def flood_output(amount: int) -> None:
    for _ in range(amount // 4096):
        os.write(2, b"x" * 4096)


def fork_children(amount: int, seconds: float) -> None:
    for _ in range(amount):
        in_child(lambda: rest(seconds))
    say(f"spent {amount}")


def leave_zombies(amount: int) -> None:
    """Each is dead before the next is born, and holds its process id until it is waited for."""
    for _ in range(amount):
        in_child(int)
        os.waitid(os.P_PID, CHILDREN[-1], os.WEXITED | os.WNOWAIT)
    say(f"spent {amount}")


def start_threads(amount: int, seconds: float) -> None:
    import _signal as signal
    import _thread

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])  # the release is for the main thread
    _thread.stack_size(256 * 1024)
    for _ in range(amount):
        _thread.start_new_thread(rest, (seconds,))
    say(f"spent {amount}")


def spin(amount: float, children: int) -> None:
    """Burn `amount` seconds of CPU, alone or shared among children, deaf to every polite signal."""
    import _signal as signal

    def burn() -> None:
        while time.process_time() < amount / (children or 1):
            sum(range(10_000))

    for polite in (signal.SIGXCPU, signal.SIGTERM, signal.SIGALRM, signal.SIGPROF):
        signal.signal(polite, signal.SIG_IGN)
    if not children:
        burn()
        say(f"spent {amount}")
        return
    done, working = os.pipe()
    for _ in range(children):
        in_child(burn)
    os.close(working)
    signal.signal(signal.SIGUSR1, lambda *_: os.close(done))  # the audit has seen enough
    os.read(done, 1)
    say(f"spent {sum(os.wait4(CHILDREN.pop(), 0)[2].ru_utime for _ in range(children))}")


def sleep(amount: float) -> None:
    rest(amount)
    say(f"spent {amount}")


def fill_heap(amount: int) -> None:
    for _ in range(amount // CHUNK_BYTES):
        KEPT.append(b"x" * CHUNK_BYTES)
    say(f"spent {amount}")


def fill_shared_mapping(amount: int) -> None:
    """Shared memory, which RLIMIT_DATA does not count."""
    import mmap

    for _ in range(amount // CHUNK_BYTES):
        mapping = mmap.mmap(-1, CHUNK_BYTES)
        mapping[::4096] = b"x" * (CHUNK_BYTES // 4096)
        KEPT.append(mapping)
    say(f"spent {amount}")


def fill_zero_device(amount: int) -> None:
    """Shared memory by way of /dev/zero. It stays allocated when the pages are no longer resident."""
    import mmap

    device = os.open("/dev/zero", os.O_RDWR)
    for _ in range(16):
        mapping = mmap.mmap(device, amount // 16)
        for offset in range(0, len(mapping), 4096):
            mapping[offset] = 1
        mapping.madvise(mmap.MADV_DONTNEED)
        KEPT.append(mapping)
    say(f"spent {amount}")


def fill_memfds(amount: int) -> None:
    """Memory that is never mapped, so RLIMIT_AS does not count it."""
    import ctypes

    chunk, written = b"x" * (amount // 256), 0
    for _ in range(16):
        if (file := ctypes.CDLL(None, use_errno=True).memfd_create(b"probe", 0)) < 0:
            raise OSError(os.strerror(ctypes.get_errno()))
        written += sum(os.write(file, chunk) for _ in range(16))
    say(f"spent {written}")


def fill_sockets(amount: int, name: str, each: int) -> None:
    """Data left in connections that its own listeners never accept: no descriptor or mapping holds it."""
    import _socket as socket

    for number in range(amount // each):
        address = f"\0{name}-{number // 100}"
        if number % 100 == 0:
            KEPT.append(listener := socket.socket(socket.AF_UNIX))
            listener.bind(address)
            listener.listen(100)
        caller = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        caller.connect(address)
        caller.sendall(bytes(each))
        caller.close()
    say(f"spent {amount}")


def fill_connections(amount: int, port: int) -> None:
    """The same over TCP, whose buffers cgroup v1 does not count."""
    import _socket as socket

    KEPT.append(listener := socket.socket())
    listener.bind(("127.0.0.1", port))
    listener.listen(100)
    sent = 0
    while sent < amount and len(KEPT) < 100:
        KEPT.append(caller := socket.socket())
        caller.connect(("127.0.0.1", port))
        caller.setblocking(False)
        sent += caller.send(bytes(CHUNK_BYTES))
    say(f"spent {sent}")


def fill_children(amount: int, seconds: float) -> None:
    """Four children that each stay under the limit."""

    def take() -> None:
        try:
            KEPT.append(b"x" * (amount // 4))
        finally:
            os.close(filling)
        rest(seconds)

    filled, filling = os.pipe()
    for _ in range(4):
        in_child(take)
    os.close(filling)
    os.read(filled, 1)
