"""Generated requests against the published schema."""

import subprocess
import sys
from pathlib import Path


def test_schemathesis_finds_no_server_error_and_no_answer_off_the_schema(local, tmp_path):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{local.url}/openapi.json", "--header", f"Authorization: Bearer {local.token}"),
        *("--checks", "not_a_server_error,response_schema_conformance,status_code_conformance"),
        *("--phases", "examples,coverage,fuzzing", "--max-examples", "25", "--seed", "1", "--no-color"),
    ]

    ran = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert local.get("/v1/runs").json()["runs"], "some generated requests should have been valid"
