"""The half of each probe that stays outside: it sets a target, sends a program at it, and looks."""

from bubblet.audit.probes import caches, neighbours, reading, sending, spending, succession, writing

PROBES = (
    *reading.PROBES,
    *sending.PROBES,
    *spending.PROBES,
    *writing.PROBES,
    *neighbours.PROBES,
    *caches.PROBES,
    *succession.PROBES,
)
