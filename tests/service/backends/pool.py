"""A pool on loopback."""

import asyncio

from benchmarks.serving import free_port, start_broker, until
from bubblet.service.backends.nats.broker import Broker
from bubblet.service.backends.nats.connection import Address, connect
from tests.service.forked import start_service, start_worker
from tests.service.programs import Api

SECRET = "canary-of-the-broker"


class Pool:
    def __init__(self, stack, folder, broker_settings=""):
        self._stack, self._folder, self._port = stack, folder, free_port()
        self.url = f"nats://{SECRET}@127.0.0.1:{self._port}"
        (folder / "broker.conf").write_text(f"authorization {{ token: {SECRET} }}\n{broker_settings}\n")
        self.start_broker()
        self.api = self.add_front_end()

    def start_broker(self):
        broker = start_broker(self._folder, self._port, "-c", self._folder / "broker.conf")
        self.broker = self._stack.enter_context(broker)

    def add_front_end(self, *options):
        service = self._stack.enter_context(start_service("--pool", self.url, *options))
        return self._stack.enter_context(Api(service.url))

    def join(self, name, *options, **popen):
        worker = start_worker(self.url, "--name", name, "--slots", 1, *options, **popen)
        self._stack.enter_context(worker).expect("joined")
        until(lambda: name in self.names(), "its heartbeat")
        return worker

    def names(self):
        return [host["name"] for host in self.api.hosts()]

    def on_broker(self, function):
        async def main():
            async with connect(Address.parse(self.url)) as client:
                return await function(Broker(client))

        return asyncio.run(main())
