"""The client of `bubblet serve`. It needs no Linux and no extra."""

from bubblet.client.client import Client
from bubblet.client.errors import AuthenticationError, NotFoundError, UnavailableError

__all__ = ["AuthenticationError", "Client", "NotFoundError", "UnavailableError"]
