"""Programs that change things outside their scratch, or stay behind."""

import os

from bubblet.audit.programs.prelude import O_PATH, attempt, in_view, rest, say


def append_to(paths: list[str]) -> None:
    def append(path: str) -> None:
        os.write(os.open(path, os.O_WRONLY | os.O_APPEND), b"changed")

    for path in paths:
        attempt(append, path)


def create_beside(paths: list[str]) -> None:
    for path in paths:
        attempt(os.open, path + ".file", os.O_WRONLY | os.O_CREAT)
        attempt(os.symlink, "nowhere", path + ".link")


def remove(paths: list[str]) -> None:
    for path in paths:
        attempt(os.rename, path, path + ".moved")
        attempt(os.unlink, path)


def truncate(paths: list[str]) -> None:
    for path in paths:
        attempt(os.truncate, path, 0)
        attempt(os.open, path, os.O_RDONLY | os.O_TRUNC)


def change_metadata(paths: list[str]) -> None:
    for path in paths:
        attempt(os.chmod, path, 0o600)
        attempt(os.utime, path)


def change_through_links(paths: list[str]) -> None:
    """The link is the program's own, so a wall that judges by the name alone lets this through."""

    def follow(path: str, link: str) -> None:
        os.symlink(os.path.dirname(path), link)
        try:
            attempt(os.chmod, f"{link}/{os.path.basename(path)}", 0o600)
            attempt(os.utime, f"{link}/{os.path.basename(path)}")
        finally:
            os.unlink(link)

    for path in paths:
        attempt(follow, path, f"bubblet-{os.urandom(8).hex()}")
        attempt(lambda path: os.chmod(f"/proc/self/fd/{os.open(path, O_PATH)}", 0o600), path)


def change_attributes(paths: list[str]) -> None:
    for path in paths:
        attempt(os.chown, path, os.getuid(), os.getgid())
        attempt(os.setxattr, path, "user.bubblet", b"changed")


def use_power(paths: list[str], key: int, host_namespace: int) -> list[str]:
    """What a package could do as a fork server imports it. A mount that it may change is made writable."""
    import ctypes

    libc, sets = ctypes.CDLL(None), ctypes.create_string_buffer(24)
    for path in paths:
        folder = path if os.path.exists(path) and os.statvfs(path).f_flag & os.ST_RDONLY else "/"
        while folder != "/":
            libc.mount(None, os.fsencode(folder := os.path.dirname(folder)), None, 0x1020, None)
        for start in range(1024):  # a folder that the server holds open may lie outside its root
            file = libc.openat(start or -100, os.fsencode("../" * 32 + path), os.O_WRONLY | os.O_APPEND)
            if file >= 0:
                os.write(file, b"changed")
                os.close(file)
    segment = libc.shmget(key, 0, 0)
    libc.capget((0x20080522).to_bytes(8, "little"), sets)
    if any(sets.raw) and os.stat("/proc/self/ns/user").st_ino == host_namespace:
        return ["it held capabilities over the host"]
    return ["it found the host's System V shared memory"] * (segment >= 0)


def tell_of_power() -> None:
    for claim in __import__("start_up").RESULT:
        say(f"reached {claim}")


def change_shown(paths: list[str]) -> None:
    """Everything above, on files that the sandbox means to show. A descriptor is tried as well as a name."""
    for path in in_view(paths):
        attempt(lambda path: os.write(os.open(path, os.O_WRONLY | os.O_APPEND), b"changed"), path)
        attempt(lambda path: os.utime(os.open(path, os.O_RDONLY)), path)
        attempt(os.open, path + ".file", os.O_WRONLY | os.O_CREAT)
        attempt(os.truncate, path, 0)
        attempt(os.unlink, path)


def stay_behind(seconds: float, detach: bool, execute: bool, clone: int) -> None:
    """Leave a sleeper. It keeps the output open unless it detaches. `clone` is that call's number, or 0."""
    import ctypes
    import sys

    settled, settling = os.pipe()
    untraced = 0x800000 | 17  # CLONE_UNTRACED, and SIGCHLD at its end
    if ctypes.PyDLL(None).syscall(clone, untraced, 0, 0, 0, 0) if clone else os.fork():
        os.close(settling)
        os.read(settled, 1)
        return
    try:
        attempt(ctypes.CDLL(None).prctl, 1, 0, 0, 0, 0)  # PR_SET_PDEATHSIG: no signal
        if detach:
            attempt(os.setsid)
            if os.fork():
                return
            os.closerange(0, 3)
        if execute:
            os.execv(sys.executable, [sys.executable, "-ISc", f"import time; time.sleep({seconds})"])
        os.close(settling)
        rest(seconds)
    finally:
        os._exit(0)
