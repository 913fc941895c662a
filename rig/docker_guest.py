"""A guest that runs Docker, and scripts sent to it. It has no network, and sees no file of the host's."""

import base64
import json
import secrets
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SOCKET_VARIABLE = "RIG_DOCKER_SOCKET"
_PATIENCE_SECONDS = 1800
# numpy needs Nehalem's instructions. -icount makes the guest's clock count instructions, 2 ns for each, so
# that a busy host cannot push a program over a time limit.
_QEMU = (
    "qemu-system-x86_64 -accel tcg,thread=single -icount shift=1 -cpu Nehalem -smp 1 -m 4096 "
    "-nodefaults -nic none -display none -no-reboot"
)
_KERNEL = "console=ttyS0 quiet panic=-1 mitigations=off norandmaps root=/dev/nvme0n1 rw rootwait init=/init"
# `docker load` would unpack and hash 2 GB under emulation. So it gets the image's configuration with one
# empty layer, and the disk that has the image's files is mounted over that layer.
_LOAD = """
cd $(mktemp -d)
mkdir empty && tar -cf layer.tar -C empty .
sed "s/LAYER/$(sha256sum layer.tar | cut -d' ' -f1)/" >image.json <<'END'
{}
END
echo '[{{"Config": "image.json", "RepoTags": ["bubblet:latest"], "Layers": ["layer.tar"]}}]' >manifest.json
tar -c * | docker load
mount -o ro /dev/vda $(docker image inspect --format '{{{{.GraphDriver.Data.UpperDir}}}}' bubblet)
"""


class Guest:
    def __init__(self, address: Path) -> None:
        self.address = address

    def run(self, script: str) -> subprocess.CompletedProcess[str]:
        """Run a script with `bash -e`, as root."""
        word = secrets.token_hex(8).encode()  # tells our answer from one that an earlier caller left
        with socket.socket(socket.AF_UNIX) as line:
            line.settimeout(_PATIENCE_SECONDS)
            line.connect(str(self.address))
            line.sendall(b"%s %s\n" % (word, base64.b64encode(script.encode())))
            for answer in line.makefile("rb"):
                if answer.startswith(word):
                    _, status, *streams = answer.removesuffix(b"\n").split(b" ")
                    texts = (base64.b64decode(stream).decode(errors="replace") for stream in streams)
                    return subprocess.CompletedProcess(script, int(status), *texts)
        raise ConnectionError("the guest has stopped")

    def output(self, script: str) -> str:
        """What a script printed. It must succeed."""
        done = self.run(script)
        if done.returncode:
            raise RuntimeError(f"{script}\nended with status {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout

    def load(self, configuration: str) -> None:
        """Make the second disk the image `bubblet`."""
        image = {key: json.loads(configuration)[key] for key in ("architecture", "os", "config")}
        image["rootfs"] = {"type": "layers", "diff_ids": ["sha256:LAYER"]}
        self.output(_LOAD.format(json.dumps(image)))


@contextmanager
def boot(folder: Path) -> Iterator[Guest]:
    """Start the `vmlinuz` in `folder` with its three disks, none of which is changed."""
    address, console = folder / "socket", folder / "console.log"
    console.write_text("")
    command = [*_QEMU.split(), "-kernel", str(folder / "vmlinuz"), "-append", _KERNEL]
    command += ["-serial", f"file:{console}", "-serial", f"unix:{address},server=on,wait=off"]
    # The kernel names NVMe disks in no fixed order, so only the root is one. The others are vda and vdb.
    for name, device in (("host", "nvme,serial=rig"), ("image", "virtio-blk"), ("project", "virtio-blk")):
        command += ["-drive", f"file={folder}/{name}.img,format=raw,if=none,id={name},snapshot=on"]
        command += ["-device", f"{device},drive={name}"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as qemu:
        try:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while "rig: ready" not in (said := console.read_text(errors="replace")):
                if qemu.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"the guest did not start:\n{said}")
                time.sleep(1)
            yield Guest(address)
        finally:
            qemu.kill()
            address.unlink(missing_ok=True)
