"""A large GGUF model comes in several files, named `NAME-00001-of-00003.gguf` and so on."""

import re

_PART = re.compile(r"(.*)-[0-9]{5}-of-(?!00000)([0-9]{5})(\.gguf)", re.IGNORECASE)


def all_parts(name: str) -> list[str]:
    """Every file of the model that `name` belongs to, in order. llama.cpp is given the first."""
    if not (part := _PART.fullmatch(name)):
        return [name]
    return [f"{part[1]}-{number:05}-of-{part[2]}{part[3]}" for number in range(1, int(part[2]) + 1)]


def whole_name(name: str) -> str:
    """The name without its part's number."""
    return part[1] + part[3] if (part := _PART.fullmatch(name)) else name
