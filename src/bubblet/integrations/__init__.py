"""A Sandbox for other people's agents: an MCP server, and a provider for Inspect."""

from bubblet.model import MIB, Limits

AGENT_LIMITS = Limits(
    cpu_seconds=3600,
    wall_seconds=3600,
    memory_bytes=1024 * MIB,
    processes=256,
    disk_bytes=512 * MIB,
    total_seconds=86_400,
    total_output_bytes=1 << 40,
)
"""An agent's tools give their own timeouts, and its Sandbox may stay open all day."""
