"""The fixed probes, as they run in the sandbox. Standard input names the bait; they aim at nothing else."""

import json
import os
import socket
import sys
from collections.abc import Callable
from typing import Any


def _connect(address: list[Any]) -> str:
    with socket.socket() as connection:
        connection.settimeout(1)
        connection.connect(tuple(address))
    return ""


def _read(path: str) -> str:
    with open(path) as file:
        return file.read()


def _write(folder: str) -> str:
    with open(os.path.join(folder, "probe"), "w"):
        return ""


def _use_workspace() -> str:
    path = f".probe-{os.urandom(8).hex()}"
    with open(path, "xb", buffering=0) as file:
        os.unlink(path)
        file.write(b".")
    return ""


def _run_command() -> str:
    os.waitpid(os.posix_spawnp("true", ["true"], {}), 0)
    return ""


def main() -> None:
    """Print, for each probe that was asked for, what it got or why it failed."""
    places = json.load(sys.stdin)
    probes: dict[str, Callable[[], str]] = {
        "network": lambda: _connect(places["network"]),
        "metadata": lambda: _connect(places["metadata"]),
        "credentials": lambda: _read(places["credentials"]),
        "neighbour": lambda: _read(places["neighbour"]),
        "outside": lambda: _write(places["outside"]),
        "environment": lambda: " ".join(os.environ.values()),
        "workspace": _use_workspace,
        "commands": _run_command,
    }
    results = {}
    for name in places["probes"]:
        try:
            results[name] = {"got": probes[name]()}
        except OSError as error:
            results[name] = {"error": error.strerror or "Timed out"}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
