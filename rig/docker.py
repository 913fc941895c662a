"""Build the Dockerfile, and try the image and the Compose files under real Docker in QEMU. It needs root."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bubblet.engine.confine import kernel as k
from rig.docker_disks import Builder, write_disk
from rig.docker_guest import SOCKET_VARIABLE, boot
from rig.machine import PROJECT


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m rig.docker", description=__doc__)
    parser.add_argument("--cache", type=Path, default=PROJECT / "build/rig/docker", help="keeps the layers")
    parser.add_argument("pytest", nargs="*", help="after --, options for pytest, such as -k lab")
    options = parser.parse_args()
    if os.geteuid():
        parser.error("debootstrap and buildah need root")
    k.unshare(k.CLONE_NEWNS)  # so that what they mount goes when we do
    k.mount(b"", b"/", b"", k.MS_REC | k.MS_PRIVATE)

    builder = Builder(options.cache)
    builder.base()
    builder.build("bubblet")
    builder.build("rig-host", PROJECT / "rig/docker_host")
    with tempfile.TemporaryDirectory(prefix="bubblet-rig-") as name:
        folder = Path(name)
        with builder.files("bubblet") as tree:
            write_disk(tree, folder / "image.img")
        with builder.files("rig-host") as tree:
            for part in ("deploy", "examples"):
                shutil.copytree(PROJECT / part, tree / "project" / part)
            shutil.copy(next(tree.glob("boot/vmlinuz-*")), folder / "vmlinuz")
            write_disk(tree, folder / "host.img")
        with boot(folder) as guest:
            guest.load(builder.configuration("bubblet"))
            print(guest.output("uname -sr; docker --version; docker compose version"), flush=True)
            pytest = [sys.executable, "-m", "pytest", "-v", "--timeout=0", "rig/test_docker.py"]
            environment = os.environ | {SOCKET_VARIABLE: str(guest.address)}
            return subprocess.run([*pytest, *options.pytest], cwd=PROJECT, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
