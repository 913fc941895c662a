"""What the supervisor decides. A server's settings travel to it as `marshal` data, inwards only."""

from typing import NamedTuple, TypedDict


class Root(TypedDict):
    """The read-only file tree of one fork server. Keys are absolute paths inside it."""

    mounts: dict[str, tuple[str, bool]]  # the host's path, and whether an overlay can stand for it
    files: dict[str, bytes]
    links: dict[str, str]
    devices: dict[str, str]  # the host's device
    folders: list[str]
    volumes: dict[str, str]  # options of a tmpfs that lasts from one case to the next
    terminals: dict[str, str]  # options of a set of pseudo-terminals


class Settings(TypedDict):
    """One fork server."""

    root: Root | None  # None where the host has no namespaces to give
    user: int  # the uid and gid that cases run as
    user_namespace: bool  # whether `user` is only our own uid under another name
    capabilities: list[int]  # all that the server keeps
    traced: bool  # whether the server follows each case's processes with ptrace
    filters: list[bytes]  # seccomp programs that every case inherits
    lock_filter: bytes  # one more, for a root that shares inodes with other sandboxes
    case_filter: bytes  # closes what the server alone needs
    record_filter: bytes  # the same for a recorded case, which tells the supervisor of more calls
    filter_flags: int
    landlock_abi: int  # 0 for none
    paths: dict[str, str]  # Landlock's allow-list: the kind of access to each path
    scratch: str
    scratch_folders: list[str]
    scratch_links: list[tuple[str, str]]  # each link and its target
    environment: dict[str, str]
    python: str | None  # the interpreter that a warm server becomes
    script: str  # what its cases run, unless their plan says otherwise
    workspace: str | None  # where scripts import from, in place of their own folder
    modules: dict[str, str]  # our own source, loaded once before any fork
    preload: list[str]
    core: int  # where the server stays, and so where each case starts
    cores: list[int]  # where a case may go from there


class Plan(NamedTuple):
    """One case. Submissions of about the same size have equal plans, and so can share one list of calls."""

    argv: tuple[str, ...]  # a program to exec or, in a warm server, the script and its arguments
    variables: tuple[tuple[str, str], ...]  # for that exec, besides the server's
    folder: str
    # Each absolute path and size. Their contents follow the calls, in this order. The last may be smaller.
    files: tuple[tuple[str, int], ...]
    folders: tuple[str, ...]
    scratch_options: str
    recorded: bool
    loopback: bool
    rlimits: tuple[tuple[int, int, int], ...]  # a resource, with its soft and hard limit
    cgroups: int  # how many it joins
    server_pid: int  # where there is no PID namespace
    borrows_memory: bool  # whether it may be started with vfork
