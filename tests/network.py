"""Several hosts on one machine, in network namespaces that have no way out."""

import ctypes
import functools
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

CLONE_NEWNET = 0x40000000
HUB = "10.99.0.1"


def in_own_network(function):
    """Call it with a `Network`, in a thread whose namespace is the hub. What it starts inherits that."""

    def inside():
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "unshare")
        with ExitStack() as stack:
            return function(Network(stack))

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(inside).result()


def cut_off(test):
    """Run a test with no uplink, if we may make a network. Its fixtures still have one."""

    @functools.wraps(test)
    def run(**fixtures):
        return in_own_network(lambda _: test(**fixtures)) if can_make_networks() else test(**fixtures)

    return run


def _ip(*commands, prefix=()):
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@dataclass
class Machine:
    address: str
    prefix: tuple  # runs a command on it
    cable: str

    def unplug(self):
        _ip(f"link set {self.cable} nomaster")  # its packets vanish, and nobody is told

    def plug_in(self):
        _ip(f"link set {self.cable} master hub up")


class Network:
    def __init__(self, stack):
        self.stack, self._last = stack, 1
        _ip("link set lo up", "link add hub type bridge", f"addr add {HUB}/24 dev hub", "link set hub up")

    def machine(self):
        self._last += 1
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = self.stack.enter_context(
            subprocess.Popen(["unshare", "-n", "sh", "-c", "echo; cat"], **pipes)
        )
        holder.stdout.readline()
        machine = Machine(
            f"10.99.0.{self._last}", ("nsenter", "-n", "-t", str(holder.pid)), f"cable{self._last}"
        )
        _ip(f"link add {machine.cable} type veth peer name eth0 netns {holder.pid}")
        _ip(
            "link set lo up",
            f"addr add {machine.address}/24 dev eth0",
            "link set eth0 up",
            prefix=machine.prefix,
        )
        machine.plug_in()
        return machine


def can_make_networks():
    return (
        os.geteuid() == 0
        and subprocess.run("unshare -n ip link add hub type bridge", shell=True).returncode == 0
    )
