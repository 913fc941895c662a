"""Network addresses."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from bubblet.model.errors import InputError


def is_loopback(name: str) -> bool:
    """Whether a host name or address can only mean this machine. Nothing is looked up."""
    try:
        return name.lower() == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def parse_origin(text: str) -> str:
    """A web page's origin as a browser spells it in the Origin header, or `*` for every page."""
    if text.strip() == "*":
        return "*"
    with suppress(ValueError):
        parts = urlsplit(text.strip())
        host, extras = parts.hostname, (parts.path.strip("/"), parts.query, parts.fragment, parts.username)
        if parts.scheme and host and "*" not in host and not any(extras):
            name = f"[{host}]" if ":" in host else host.encode("idna").decode()
            usual = parts.port in (None, {"http": 80, "https": 443}.get(parts.scheme))
            return f"{parts.scheme}://{name}" + ("" if usual else f":{parts.port}")
    raise InputError(
        f"{text!r} is not an origin; write it like https://editor.example or http://localhost:3000"
    )
