"""A GGUF file, run by llama.cpp in a process of its own, so that it can crash or be killed by itself."""

import contextlib
import hashlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

from bubblet.engine.host.commands import own_python
from bubblet.lab.models.base import Model, ModelError, Request
from bubblet.lab.models.chat import read_reply, request_body
from bubblet.lab.models.parts import all_parts
from bubblet.lab.reply import Reply
from bubblet.model.errors import InputError

# Huge pages for the weights save page-table walks, which cost most in a virtual machine.
_ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


class LocalModel(Model):
    """Starts llama.cpp at the first request, and again after a crash."""

    def __init__(self, path: Path, threads: int | None = None) -> None:
        parts = [path.with_name(name) for name in all_parts(path.name)]
        digests = " ".join(_digest(part, len(parts)) for part in parts)
        self._path = parts[0]
        # Threads that compete for a core slow llama.cpp severalfold, so half are left for everything else.
        self._threads = threads or min(max(len(os.sched_getaffinity(0)) // 2, 1), 8)
        self._process: subprocess.Popen[bytes] | None = None
        self._context_tokens = 0
        self._resources = contextlib.ExitStack()
        self.detail = f"{self._path.name}, sha256 {digests}, threads {self._threads}"

    def reply(self, request: Request) -> Reply:
        if self._process is None or self._context_tokens != request.sampling.context_tokens:
            self.close()
            self._process = self._start(request.sampling.context_tokens)
        process, answer = self._process, b""
        if process.stdin and process.stdout:
            with contextlib.suppress(BrokenPipeError, ValueError):  # it died, or was closed meanwhile
                process.stdin.write(json.dumps(request_body(request)).encode() + b"\n")
                process.stdin.flush()
                answer = process.stdout.readline()
        if not answer.endswith(b"\n"):
            raise ModelError(self._last_words(process))
        return read_reply(json.loads(answer))

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
        with contextlib.suppress(BrokenPipeError):
            self._resources.close()

    def _start(self, context_tokens: int) -> subprocess.Popen[bytes]:
        self._context_tokens = context_tokens
        self._scratch = Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="bubblet-")))
        arguments = [self._path, self._scratch, context_tokens, self._threads]
        with (self._scratch / "stderr").open("wb") as stderr:
            process = subprocess.Popen(
                [own_python(), "-P", Path(__file__).with_name("llama_worker.py"), *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                env=_ENVIRONMENT | dict(os.environ),
                process_group=0,  # Ctrl-C is for the loop to handle
            )
        return self._resources.enter_context(process)

    def _last_words(self, process: subprocess.Popen[bytes]) -> str:
        status, words = process.wait(), ""
        with contextlib.suppress(FileNotFoundError):
            words = (self._scratch / "stderr").read_text(errors="replace").strip()[-400:]
        self.close()
        return f"llama.cpp ended with status {status}. {words}".strip()


def _digest(path: Path, parts: int) -> str:
    try:
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise InputError(f"{path} is not a GGUF file")
            file.seek(0)
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        hint = f". The model's {parts} parts must be in one folder" if parts > 1 else ""
        raise InputError(f"cannot read {path}: {error.strerror}{hint}") from error
