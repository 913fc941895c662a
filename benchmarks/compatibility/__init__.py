"""Other people's test suites, outside the sandbox and inside it. See docs/compatibility.md."""
