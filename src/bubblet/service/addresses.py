"""Network addresses."""

import ipaddress


def is_loopback(name: str) -> bool:
    """Whether a host name or address can only mean this machine. Nothing is looked up."""
    try:
        return name.lower() == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
