"""The sources of replies: a GGUF file, a Hugging Face repository, an HTTP endpoint or an earlier run."""

from pathlib import Path

from bubblet.lab.models.base import Model
from bubblet.lab.models.endpoint import EndpointModel
from bubblet.lab.models.hub import fetch
from bubblet.lab.models.local import LocalModel
from bubblet.lab.models.recorded import RecordedModel
from bubblet.lab.record.events import Warn

DEFAULT_MODEL = "Qwen/Qwen2.5-0.5B-Instruct-GGUF:qwen2.5-0.5b-instruct-q4_k_m.gguf"


def open_model(name: str, *, threads: int | None = None, warn: Warn | None = None) -> Model:
    """The model that `--model NAME` means, downloaded first if it has to be."""
    if name.lower().startswith(("http://", "https://")):
        return EndpointModel(name)
    path = Path(name)
    if path.is_dir() or path.suffix.lower() == ".jsonl":
        return RecordedModel(path, warn)
    return LocalModel(path if path.exists() else fetch(name), threads)
