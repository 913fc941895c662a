"""Generated requests against the published schema."""

import subprocess
import sys
from pathlib import Path

SETTINGS = """
[[operations]]
include-path-regex = "^/v1/sandboxes/.*/(run_code|exec|files)$"
parameters = { "path.id" = "%s" }
generation.max-examples = 10
phases.coverage.enabled = false

[[operations]]
include-path-regex = "^/v1/sandboxes"
exclude-path-regex = "/(run_code|exec|files)$"
enabled = false
"""


def test_schemathesis_finds_no_server_error_and_no_answer_off_the_schema(local, tmp_path):
    box = local.post("/v1/sandboxes").json()["id"]  # a generated id would only ever meet 404
    (tmp_path / "schemathesis.toml").write_text(SETTINGS % box)
    command = [
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{local.url}/openapi.json", "--header", f"Authorization: Bearer {local.token}"),
        *("--checks", "not_a_server_error,response_schema_conformance,status_code_conformance"),
        *("--phases", "examples,coverage,fuzzing", "--max-examples", "25", "--seed", "1", "--no-color"),
    ]

    ran = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    assert local.delete(f"/v1/sandboxes/{box}").status_code == 204
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert local.get("/v1/runs").json()["runs"], "some generated requests should have been valid"
