"""What a fork of a warm interpreter must renew, so that it is like a new one."""

from __future__ import annotations

import _thread
import ctypes
import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_MERSENNE_BYTES, _SEED_BYTES = 624 * 4, 32
_HUGE_BYTES, _MADV_COLLAPSE = 2 << 20, 25
_DENSE = 0.9  # of a mapping is resident already. The rest becomes so, and counts as a case's memory


def needs_python_fork() -> bool:
    """Whether libc's fork would not do. `os.fork` costs a case up to a fifth more.

    It mends what other threads leave behind, and calls the hooks that libraries have registered. With one
    thread, the standard library's hooks have nothing to mend, except the one that `renewals` stands in for.
    """
    random = sys.modules.get("random")
    return len(sys._current_frames()) > 1 or not all(
        getattr(hook, "__module__", None) in ("threading", "logging")
        or isinstance(getattr(hook, "__self__", None), (_thread.LockType, _thread.RLock))
        or (random and hook == random.seed)
        for moment in ("before", "after_in_parent", "after_in_child")
        for hook in _hooks(moment)
    )


def _hooks(moment: str) -> list[object]:
    """What `os.fork` calls at that moment. Python has no name for that list, but it holds what we add."""
    os.register_at_fork(**{moment: (ours := lambda: None)})
    for holder in gc.get_referrers(ours):
        if type(holder) is list:
            holder.remove(ours)
            return holder
    return [ours]  # `gc.freeze` has hidden the list, so it may hold anything


def use_huge_pages() -> None:
    """Move our dense memory into huge pages, whose tables a fork copies and drops far sooner.

    A write still copies only a small page. A kernel before 6.1 refuses, as does one with no huge page free.
    """
    try:
        with open("/proc/self/smaps", "rb") as table:
            lines = table.readlines()
    except OSError:  # a profile with no /proc
        return
    start = end = 0
    for name, *values in map(bytes.split, lines):
        if not name.endswith(b":"):
            start, end = (int(bound, 16) for bound in name.split(b"-"))
        elif name == b"Anonymous:" and int(values[0]) << 10 >= _DENSE * (end - start):
            for page in range(start + -start % _HUGE_BYTES, end - _HUGE_BYTES + 1, _HUGE_BYTES):
                ctypes.CDLL(None).madvise(ctypes.c_size_t(page), ctypes.c_size_t(_HUGE_BYTES), _MADV_COLLAPSE)


def renewals() -> list[Callable[[], object]]:
    """What each fork must call. They are made ready here, since in a fork each lookup copies pages."""
    found: list[Callable[[], object]] = []
    if random := sys.modules.get("random"):
        found.append(_seeding(super(random.Random, random._inst).seed))
    if threading := sys.modules.get("threading"):
        main = vars(threading.main_thread())
        found.append(lambda: main.update(_native_id=os.getpid()))
    if legacy := sys.modules.get("numpy.random.mtrand"):  # its own way of seeding takes far longer
        bits = legacy._rand._bit_generator
        found.append(_filling(bits.ctypes.state_address) if type(bits).__name__ == "MT19937" else legacy.seed)
    if torch := sys.modules.get("torch"):
        found.append(torch.seed)
    if random and "sympy" in sys.modules:
        theirs = [vars(module) for name, module in sys.modules.items() if name.startswith("sympy.")]
        seeds = {each.seed for names in theirs for each in names.values() if type(each) is random.Random}
        found += map(_seeding, seeds)
    return found


def _seeding(seed: Callable[[int], object]) -> Callable[[], object]:
    draw, from_bytes = _drawing(), int.from_bytes
    return lambda: seed(from_bytes(draw(_SEED_BYTES)))


def _filling(address: int) -> Callable[[], object]:
    key = memoryview((ctypes.c_char * _MERSENNE_BYTES).from_address(address)).cast("B")
    draw = _drawing()
    return lambda: key.__setitem__(slice(None), draw(_MERSENNE_BYTES))


def _drawing() -> Callable[[int], bytes]:
    """Some builds of Python lack getrandom. Their `os.urandom` would leave each case with a file open."""

    def through_libc(count: int) -> bytes:
        drawn = ctypes.create_string_buffer(count)
        if getrandom(drawn, ctypes.c_size_t(count), 0) != count:
            raise OSError("getrandom gave too few bytes")
        return drawn.raw

    if hasattr(os, "getrandom"):
        return os.urandom
    getrandom = ctypes.CDLL(None).getrandom
    return through_libc
