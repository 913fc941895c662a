"""SandboxFusion's protocol."""
