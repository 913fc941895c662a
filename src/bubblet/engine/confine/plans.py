"""What the supervisor decides and a fork server applies. It travels as `marshal` data, inwards only."""

from _socket import socket
from typing import TypedDict


class Root(TypedDict):
    """The read-only file tree of one fork server. Keys are absolute paths inside it."""

    mounts: dict[str, tuple[str, bool]]  # the host's path, and whether an overlay can stand for it
    files: dict[str, bytes]
    links: dict[str, str]
    devices: dict[str, str]  # the host's device
    folders: list[str]
    volumes: dict[str, str]  # options of a tmpfs that lasts as long as the server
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
    scratch_folders: list[bytes]
    scratch_links: list[tuple[str, str]]  # each link and its target
    environment: dict[str, str]
    python: str | None  # the interpreter that a warm server becomes
    script: str  # what its cases run, unless their plan says otherwise
    workspace: str | None  # where scripts import from, in place of their own folder
    modules: dict[str, str]  # our own source, loaded once before any fork
    preload: list[str]
    core: int  # where the server stays, and so where each case starts
    cores: list[int]  # where a case may go from there


class Plan(TypedDict):
    """One case. The contents of `files` follow the plan in its descriptor, in order."""

    argv: list[str]  # a program to exec or, in a warm server, the script and its arguments
    shares_bytecode: bool  # then the last descriptor is the file for that
    folder: bytes
    files: list[tuple[bytes, int]]  # absolute path and size
    folders: list[bytes]
    scratch_options: bytes
    recorded: bool
    loopback: bool
    rlimits: list[tuple[int, bytes]]  # a resource and its `kernel.RLIMIT`


class Rules(TypedDict):
    """Landlock's allow-list, as the kernel takes it."""

    request: bytes
    loopback_request: bytes  # leaves TCP alone
    fresh: list[tuple[int, int]]  # a place in a case's evidence, and the rights to it
    shared: list[bytes]


class Inheritance(TypedDict):
    """What a fork server prepares once for all its cases."""

    settings: Settings
    pid: int
    report: socket
    user: int | None  # None where the server has the cases' uid already
    shared_volumes: list[str]
    scratch: bytes
    rules: Rules | None
    case_filters: tuple[object, object]  # for a plain case, and for a recorded one
