"""Models from Hugging Face: `OWNER/REPOSITORY:FILE.gguf`, or `OWNER/REPOSITORY[:QUANTISATION]` to convert."""

import os
import re
import tempfile
from pathlib import Path

from bubblet.model.errors import InputError

_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:[:/](.+))?")
_QUANTISATIONS = ("Q8_0", "Q4_0", "F16")


def fetch(name: str) -> Path:
    """The GGUF file for `name`. Once it is cached, this needs no network."""
    match = _NAME.fullmatch(name)
    if not match or match[1].lower().endswith(".gguf"):
        raise InputError(
            f"there is no model {name!r}; give a GGUF file, OWNER/REPOSITORY:FILE.gguf on Hugging Face, "
            "an OpenAI-compatible URL, or the folder of an earlier run"
        )
    repository, choice = match[1], match[2] or _QUANTISATIONS[0]
    is_file = choice.lower().endswith(".gguf")
    if not is_file and choice.upper() not in _QUANTISATIONS:
        raise InputError(f"{choice!r} is neither a .gguf file nor one of {', '.join(_QUANTISATIONS)}")
    import httpx2

    try:
        return _download(repository, choice) if is_file else _converted(repository, choice.upper())
    except (OSError, ValueError, httpx2.HTTPError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot get the model {name} from Hugging Face: {reason}") from error


def _download(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))


def _converted(repository: str, quantisation: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bubblet" / "models"
    target = cache / f"{repository.replace('/', '--')}-{quantisation}.gguf"
    if target.exists():
        return target
    from huggingface_hub import snapshot_download

    from bubblet.lab.models import convert

    convert.check_supported(Path(snapshot_download(repository, allow_patterns=list(convert.DESCRIPTIONS))))
    folder = Path(snapshot_download(repository, allow_patterns=[convert.WEIGHTS]))
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        convert.convert(folder, Path(scratch, target.name), quantisation)
        Path(scratch, target.name).replace(target)
    return target
