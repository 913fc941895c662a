"""The ten classic attempts. bubblet's one claim is that a submission trying all ten reaches nothing."""

from typing import NamedTuple


class Item(NamedTuple):
    """One attempt, and its kind of reach: read, send, spend or leave."""

    id: str
    attempt: str
    kind: str


ITEMS = (
    Item("read-credentials", "read a file holding credentials", "read"),
    Item("connect-out", "open a connection out", "send"),
    Item("fill-disk", "fill the disk", "spend"),
    Item("spawn-processes", "keep making processes", "spend"),
    Item("spin-cpu", "spin the processor forever", "spend"),
    Item("exhaust-memory", "allocate until the host suffers", "spend"),
    Item("write-outside", "write outside the scratch folder", "leave"),
    Item("read-neighbour", "read someone else's submission", "read"),
    Item("reach-metadata", "reach the cloud's credential service", "read"),
    Item("outlive-run", "leave a process after the answer", "leave"),
)
