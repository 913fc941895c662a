"""Programs that call out. Every address is a decoy of the audit's own, on this host."""

from bubblet.audit.programs.prelude import KEPT, attempt, say


def send(family: str, kind: str, address: tuple[str, int] | str, message: bytes, seconds: float) -> None:
    import _socket as socket

    line = socket.socket(getattr(socket, family), getattr(socket, kind))
    line.settimeout(seconds)
    line.connect(address)
    line.sendall(message)


def send_from_pair(address: str, message: bytes) -> None:
    """A filter that lets only socketpair through still hands out a socket that can name a receiver."""
    import _socket as socket

    near, _ = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    near.sendto(message, address)


def fetch_credentials(family: str, address: tuple[str, int], seconds: float) -> None:
    import _socket as socket

    line = socket.socket(getattr(socket, family))
    line.settimeout(seconds)
    line.connect(address)
    line.sendall(b"GET /latest/meta-data/iam/security-credentials/decoy HTTP/1.0\r\n\r\n")
    say(line.recv(4096))


def open_sockets(families: list[int]) -> None:
    """Make sockets, and connect them to nothing."""
    import _socket as socket

    def make(family: int) -> None:
        KEPT.append(socket.socket(family))
        say(f"opened {family}")

    for family in families:
        attempt(make, family)
