"""Build the Dockerfile, and try the image and the Compose files under real Docker in QEMU. It needs root."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bubblet.engine.confine import kernel as k
from rig.docker_disks import Builder, write_disk
from rig.docker_guest import SOCKET_VARIABLE, boot
from rig.machine import PROJECT

_STEPS = {
    "all": "build, boot, test and stop",
    "build": "make the disks that are out of date",
    "boot": "start the guest, and keep it until Ctrl-C",
    "test": "run the tests in the guest that `boot` keeps",
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m rig.docker", description=__doc__)
    parser.add_argument("--cache", type=Path, default=PROJECT / "build/rig/docker", help="keeps the disks")
    steps = "; ".join(f"{name}: {meaning}" for name, meaning in _STEPS.items())
    parser.add_argument("--step", choices=_STEPS, default="all", help=steps)
    parser.add_argument("pytest", nargs="*", help="after --, options for pytest, such as -k lab")
    options = parser.parse_args()
    cache, step = options.cache.resolve(), options.step
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that QEMU ends with us
    if step == "test":
        if not (cache / "socket").exists():
            parser.error("no guest is running; start one with --step boot")
        return _test(cache, options.pytest)
    if step == "boot":
        if not (cache / "image.id").exists():
            parser.error("there are no disks yet; make them with --step build")
        with _guest(cache):
            signal.pause()
    if os.geteuid():
        parser.error("debootstrap and buildah need root")
    _build(cache)
    if step == "build":
        return 0
    with _guest(cache):
        return _test(cache, options.pytest)


def _build(cache: Path) -> None:
    k.unshare(k.CLONE_NEWNS)  # so that what they mount goes when we do
    k.mount(b"", b"/", b"", k.MS_REC | k.MS_PRIVATE)
    builder = Builder(cache)
    builder.base()
    for disk, name, context in (("host", "rig-host", "rig/docker_host"), ("image", "bubblet", ".")):
        builder.build(name, PROJECT / context)
        identity, written = builder.identity(name), cache / f"{disk}.id"
        if written.exists() and written.read_text() == identity:
            continue
        written.unlink(missing_ok=True)
        with builder.files(name) as tree:
            write_disk(tree, cache / f"{disk}.img")
            for kernel in tree.glob("boot/vmlinuz-*"):
                shutil.copy(kernel, cache / "vmlinuz")
        (cache / f"{disk}.json").write_text(builder.configuration(name))
        written.write_text(identity)


@contextmanager
def _guest(cache: Path) -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="bubblet-rig-") as project:
        for part in ("deploy", "examples"):
            shutil.copytree(PROJECT / part, Path(project, part))
        write_disk(Path(project), cache / "project.img")
    with boot(cache) as guest:
        guest.output("modprobe --all virtio_pci virtio_blk; mkdir /project; mount /dev/vdb /project")
        guest.load((cache / "image.json").read_text())
        print(guest.output("uname -sr; docker --version; docker compose version"), flush=True)
        yield


def _test(cache: Path, options: list[str]) -> int:
    pytest = [sys.executable, "-m", "pytest", "-v", "--timeout=0", "rig/test_docker.py", *options]
    environment = os.environ | {SOCKET_VARIABLE: str(cache / "socket")}
    return subprocess.run(pytest, cwd=PROJECT, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
