"""The guest: its files, and booting it. It has no network or disk, and sees the host's /usr read-only."""

import json
import shutil
import subprocess
import tarfile
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path

from rig.guest import PASSED, USER_ID
from rig.installation import install

PROJECT = Path(__file__).resolve().parent.parent
_PATIENCE_SECONDS = 3600
_QEMU = (
    "qemu-system-x86_64 -accel tcg,thread=single -cpu qemu64 -smp 1 -m 2048 "
    "-nodefaults -nic none -display none -serial stdio -no-reboot "
    "-virtfs local,path=/usr,mount_tag=usr,security_model=none,readonly=on,multidevs=remap"
)


def guest_files(folder: Path, job: Mapping[str, object]) -> Path:
    """A tar of the guest's root: its /etc, and in /opt bubblet and the tests, which the user owns."""
    install(folder / "venv", ["pytest", "pytest-timeout", "hypothesis", "numpy", "pyseccomp"])
    (folder / "job.json").write_text(json.dumps(job))

    def as_user(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid = entry.gid = USER_ID
        return entry

    def as_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid = entry.gid = 0
        return entry

    with tarfile.open(folder / "root.tar", "w", format=tarfile.GNU_FORMAT) as tar:
        tar.add(PROJECT / "rig/etc", "etc", filter=as_root)
        for name in ("etc/ld.so.cache", "etc/alternatives"):
            tar.add(f"/{name}", name, filter=as_root)
        for name in ("venv", "job.json"):
            tar.add(folder / name, f"opt/{name}", filter=as_user)
        for name in ("rig", "tests", "benchmarks", "examples", "pyproject.toml"):
            tar.add(PROJECT / name, f"opt/{name}", filter=as_user)
    return folder / "root.tar"


def boot(kernel: Path, files: Path) -> bool:
    """Show the guest's console until it powers off. True if it said that every check passed."""
    with tempfile.TemporaryDirectory(dir=files.parent) as folder:
        command = [*_QEMU.split(), "-kernel", str(kernel / "vmlinuz")]
        command += ["-initrd", str(_initramfs(kernel, files, Path(folder)))]
        command += ["-append", "console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off norandmaps"]
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace"
        ) as qemu:
            watchdog = threading.Timer(_PATIENCE_SECONDS, qemu.kill)
            watchdog.start()
            passed = False
            try:
                for line in qemu.stdout or ():
                    print(line, end="", flush=True)
                    passed |= line.strip() == PASSED
            finally:
                watchdog.cancel()
                qemu.kill()
    return passed


def _initramfs(kernel: Path, files: Path, folder: Path) -> Path:
    tree = folder / "tree"
    shutil.copytree(kernel, tree, ignore=shutil.ignore_patterns("vmlinuz"))
    (tree / files.name).hardlink_to(files)
    Path(shutil.copy(PROJECT / "rig/init", tree)).chmod(0o755)
    names = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
    with open(folder / "initrd", "wb") as image:
        cpio = [str(kernel / "busybox"), "cpio", "-o", "-H", "newc"]
        subprocess.run(cpio, input=names.encode(), cwd=tree, stdout=image, check=True)
    return folder / "initrd"
