"""Models from Hugging Face: `OWNER/REPOSITORY:FILE.gguf`, or `OWNER/REPOSITORY[:QUANTISATION]` to convert."""

import os
import re
import tempfile
from pathlib import Path

from bubblet.lab.models.parts import all_parts, whole_name
from bubblet.model.errors import InputError

_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:[:/](.+))?")
_QUANTISATIONS = ("Q8_0", "Q4_0", "F16")
_BY_HAND = "You can also download the file elsewhere, and give its path as --model."
_REFUSED = (
    "If the model is gated or private, accept the terms on its page and run `hf auth login` or set HF_TOKEN. "
    "If a proxy or mirror refused it, ask for the model there, or set HF_ENDPOINT to another."
)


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
        raise InputError(f"cannot get the model {name} from Hugging Face: {_explain(error)}") from error


def _explain(error: BaseException) -> str:
    """What went wrong, and what to do. The hub's client hides a refusal behind an error of its own."""
    cause: BaseException | None = error
    while cause:
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if status in (401, 403):
            return f"the download was refused ({status}). Check the name. {_REFUSED} {_BY_HAND}"
        cause = cause.__cause__
    reason = str(error).strip().partition("\n")[0].rstrip(".")
    return f"{reason}. {_BY_HAND}"


def _download(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download, list_repo_files
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    if cached := _cached(repository, file):
        return cached
    try:
        paths = [hf_hub_download(repository, part) for part in all_parts(file)]
    except LocalEntryNotFoundError:  # the hub was not reached, or refused
        raise
    except EntryNotFoundError as error:
        offered = {whole_name(name): name for name in list_repo_files(repository) if name.endswith(".gguf")}
        if file == whole_name(file) and offered.get(file, file) != file:
            return _download(repository, offered[file])
        choices = ", ".join(list(offered)[:20]) or "none"
        raise InputError(f"it lacks {file}, or a part of it. Its GGUF models are: {choices}") from error
    return Path(paths[0])


def _cached(repository: str, file: str) -> Path | None:
    """The first part, if every part is in the cache. `file` may leave out the part's number."""
    from huggingface_hub import constants

    folder = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    if not (folder / "refs" / "main").is_file():
        return None
    wanted = folder / "snapshots" / (folder / "refs" / "main").read_text().strip() / file
    for path in wanted.parent.glob("*"):
        parts = [path.with_name(name) for name in all_parts(path.name)]
        if (wanted in parts or whole_name(path.name) == wanted.name) and all(map(Path.is_file, parts)):
            return parts[0]
    return None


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
