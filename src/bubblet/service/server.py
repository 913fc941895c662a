"""Listening, serving and draining."""

import asyncio
import math
import os
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

import uvicorn
from fastapi import FastAPI

from bubblet.model.errors import InputError
from bubblet.service.api.admission import Service
from bubblet.service.backends.backend import Backend
from bubblet.service.backends.refusals import Refusal
from bubblet.service.connections import Connections
from bubblet.service.logs import log

_LOAD_SECONDS = 10
_LOAD_KEYS = ("name", "running", "processes", "cgroups", "scratch_bytes")


def bind(host: str, port: int) -> socket.socket:
    """Take the address now, so that a clash is reported before the audit. Nothing connects until `serve`."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)  # asyncio sets TCP_NODELAY only if told the protocol
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host!r}: {error}") from error
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise InputError(f"cannot listen on {host} port {port}: {error.strerror}") from error
    return listener


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would stop listening at once, and results must be fetchable while we drain


async def serve(
    app: FastAPI, listener: socket.socket, connections: Connections, drain_seconds: float
) -> None:
    """Serve until SIGTERM or SIGINT, then drain. A second signal cuts the draining short."""
    service: Service = app.state.service
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        http=cast(Any, connections.protocol),
        backlog=min(2048, max(connections.most // 4, 16)),  # asyncio accepts this many before any is counted
        timeout_keep_alive=math.ceil(connections.patience_seconds),
        timeout_graceful_shutdown=5,
    )
    server, signalled = _Server(config), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    listener.listen(config.backlog)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(server.serve([listener]))
        upkeep = [tasks.create_task(_log_load(service.backend)), tasks.create_task(connections.watch())]
        host, port = listener.getsockname()[:2]
        log(
            "listening",
            url=f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}",
            pid=os.getpid(),
        )
        await signalled.wait()
        signalled.clear()
        service.draining = True
        log("draining", seconds=drain_seconds)
        endings = [tasks.create_task(_drain(service)), tasks.create_task(signalled.wait())]
        await asyncio.wait(endings, timeout=drain_seconds, return_when="FIRST_COMPLETED")
        for task in (*upkeep, *endings, *service.waits):
            task.cancel()
        server.should_exit = True
    log("stopped")


async def _drain(service: Service) -> None:
    await service.backend.drain()
    while service.waits:
        await asyncio.sleep(0.05)


async def _log_load(backend: Backend) -> None:
    """Log what each host's kernel holds for submissions, whenever that has changed."""
    before: list[dict[str, object]] = []
    while True:
        with suppress(Refusal):
            now = [{key: host[key] for key in _LOAD_KEYS} for host in await backend.hosts()]
            for host in now:
                if host not in before:
                    log("host", traceback=False, **host)
            before = now
        await asyncio.sleep(_LOAD_SECONDS)
