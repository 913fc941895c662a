"""Exceptions. What a program did is a result; only what we or the caller got wrong is raised."""


class BubbletError(Exception):
    """The base of every exception that bubblet raises."""


class InputError(BubbletError, ValueError):
    """The caller's arguments or files are wrong. Commands exit with status 2."""


class LanguageError(InputError):
    """The language is unknown, its toolchain is missing, or this host's profile cannot run it."""


class HostError(BubbletError):
    """This host cannot confine. The message names what is missing and the remedy. Exit status 3."""


class SandboxError(BubbletError):
    """bubblet itself failed, so there is no outcome to score. Exit status 3."""


class CapacityError(SandboxError):
    """Open Sandboxes hold the memory that this needs. It can be tried again once some have closed."""
