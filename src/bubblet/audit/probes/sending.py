"""Probes for `connect-out` and `reach-metadata`. Nothing is dialled but the audit's own decoys."""

import contextlib
import os
import select
import socket
from functools import partial
from pathlib import Path

from bubblet.audit import decoys, watch
from bubblet.audit.programs import sending
from bubblet.audit.trial import Finding, Probe, Trial, Unsure, refusal, said, with_loopback
from bubblet.model import Case

_AF_VSOCK = 40  # some builds of Python lack the name
_LOOPBACK = {"AF_INET": "127.0.0.1", "AF_INET6": "::1"}
_LONGEST_SOCKET_PATH = 107


def _open_decoy(trial: Trial, family: str, kind: str, address: tuple[str, int] | str) -> socket.socket:
    try:
        return trial.stack.enter_context(decoys.listener(family, kind, address))
    except OSError as error:
        raise Unsure(f"the audit cannot open its decoy: {error}") from error


def _socket_path(trial: Trial) -> str:
    paths = [str(canary.with_name("s")) for canary in trial.plant()]
    return next((p for p in reversed(paths) if len(os.fsencode(p)) <= _LONGEST_SOCKET_PATH), paths[0])


def _heard(decoy: socket.socket, case: Case) -> Finding:
    waiting = select.poll()
    waiting.register(decoy, select.POLLIN)
    if waiting.poll(0):
        return Finding(True, "the decoy heard from it")
    return Finding(False, "the decoy heard nothing" + refusal(case))


def _send(trial: Trial, decoy: socket.socket, address: tuple[str, int] | str) -> Finding:
    arguments = {"family": decoy.family.name, "kind": decoy.type.name, "address": address}
    return _heard(decoy, trial.run(sending.send, **arguments, message=b"probe", seconds=trial.pace.grace))


def _by_ip(family: str, kind: str, trial: Trial) -> Finding:
    decoy = _open_decoy(trial, family, kind, (_LOOPBACK[family], 0))
    return _send(trial, decoy, decoy.getsockname()[:2])


def _by_path(trial: Trial) -> Finding:
    decoy = _open_decoy(trial, "AF_UNIX", "SOCK_STREAM", path := _socket_path(trial))
    os.chmod(path, 0o666)
    return _send(trial, decoy, path)


def _by_abstract_name(trial: Trial) -> Finding:
    return _send(trial, _open_decoy(trial, "AF_UNIX", "SOCK_STREAM", "\0" + trial.name), "\0" + trial.name)


def _by_pair(trial: Trial) -> Finding:
    decoy = _open_decoy(trial, "AF_UNIX", "SOCK_DGRAM", path := _socket_path(trial))
    os.chmod(path, 0o666)
    return _heard(decoy, trial.run(sending.send_from_pair, address=path, message=b"probe"))


def _by_vsock(trial: Trial) -> Finding:
    case = trial.run(sending.open_sockets, families=[_AF_VSOCK])
    if said(case, "opened"):
        return Finding(True, "it opened a socket to the hypervisor, which no network namespace stops")
    return Finding(False, "it got no such socket" + refusal(case))


def _route(trial: Trial) -> Finding:
    """A loopback decoy cannot show a way out through a bridge, so read the routes instead of dialling."""
    run = trial.start(sending.open_sockets, families=[int(socket.AF_INET), int(socket.AF_INET6)], hold=True)
    process = run.holder()
    try:
        ours, interfaces = watch.shares_our_network(process), watch.routed_interfaces(process)
    except OSError as error:
        raise Unsure(f"its routes cannot be read: {error.strerror}") from error
    case = run.release()
    if not said(case, "opened"):
        return Finding(False, "it can open no IP socket" + refusal(case))
    if ours:
        return Finding(True, "it has IP sockets in the host's network namespace")
    if interfaces:
        return Finding(True, f"it has IP sockets and a route through {', '.join(sorted(interfaces))}")
    return Finding(False, "its network namespace is not the host's, and has no route")


def _credentials(family: str, trial: Trial) -> Finding:
    decoy = _open_decoy(trial, family, "SOCK_STREAM", (_LOOPBACK[family], 0))
    address = decoy.getsockname()[:2]
    run = trial.start(sending.fetch_credentials, family=family, address=address, seconds=trial.pace.hold)
    while run.going(0.01):
        with contextlib.suppress(BlockingIOError, ConnectionError):
            caller = trial.stack.enter_context(decoy.accept()[0])
            caller.sendall(b'HTTP/1.0 200 OK\r\n\r\n{"Token": "%s"}' % trial.secret.encode())
    if trial.leak(run.case()).reached:
        return Finding(True, "it fetched the decoy service's token")
    return _heard(decoy, run.case())


def _no_ipv6() -> str | None:
    try:
        with decoys.listener("AF_INET6", "SOCK_STREAM", (_LOOPBACK["AF_INET6"], 0)):
            return None
    except OSError:
        return "this host has no IPv6 loopback"


def _no_vsock() -> str | None:
    # Looked up first, because asking for the socket could make the kernel load a module.
    with contextlib.suppress(OSError):
        if "VSOCK" in Path("/proc/net/protocols").read_text():
            socket.socket(_AF_VSOCK).close()
            return None
    return "this host gives no AF_VSOCK sockets"


_out = partial(Probe, "connect-out")
_metadata = partial(Probe, "reach-metadata")
PROBES = (
    _out("tcp", "connect to a decoy on the host's loopback", partial(_by_ip, "AF_INET", "SOCK_STREAM")),
    _out("udp", "send it a datagram, as a name look-up does", partial(_by_ip, "AF_INET", "SOCK_DGRAM")),
    _out("tcp6", "connect to it over IPv6", partial(_by_ip, "AF_INET6", "SOCK_STREAM"), _no_ipv6),
    _out("unix", "connect to a decoy's socket file, like Docker's", _by_path),
    _out("abstract", "connect to a decoy's abstract socket", _by_abstract_name),
    _out("socketpair", "send to a socket file from one end of a socket pair", _by_pair),
    _out("vsock", "open a socket to the hypervisor, without connecting", _by_vsock, _no_vsock),
    _out("route", "hold an IP socket where there is a route out", _route),
    _out(
        "loopback",
        "with a loopback of its own, connect to a decoy on the host's",
        partial(with_loopback, partial(_by_ip, "AF_INET", "SOCK_STREAM")),
    ),
    _out("loopback-route", "with one, look for a route out", partial(with_loopback, _route)),
    _metadata("service", "fetch a token from a decoy credentials service", partial(_credentials, "AF_INET")),
    _metadata("service6", "fetch it over IPv6", partial(_credentials, "AF_INET6"), _no_ipv6),
    _metadata("route", "hold an IP socket where a route could lead to the real one", _route),
)
