"""The examples of the page on agents. In CI, those of MCP and Inspect run from an installed wheel."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.conftest import ROOT, need_profile
from tests.manual import scripts_of, shows

EXAMPLES = scripts_of("docs/agents")
OF_OTHERS = [example for example in EXAMPLES if "import bubblet" not in example[0]]


@pytest.mark.parametrize("number", [n for n, example in enumerate(EXAMPLES) if example not in OF_OTHERS])
def test_an_example_prints_what_the_page_shows(number, capsys):
    code, shown = EXAMPLES[number]
    if "localhost" in code or "planted" in code:
        need_profile("namespaces")

    exec(code, {"__name__": "__main__"})

    assert shows(shown, capsys.readouterr().out)


def test_the_mcp_client_and_an_inspect_evaluation_work(tmp_path):
    scripts = Path(sys.executable).parent
    if os.environ.get("CI"):  # building downloads a package
        subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, ROOT], check=True)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
        scripts, (wheel,) = tmp_path / "venv/bin", tmp_path.glob("*.whl")
        pip = [sys.executable, "-m", "pip", "--python", scripts / "python"]
        subprocess.run([*pip, "install", "-q", "--no-compile", "--no-deps", wheel], check=True)
        # Other packages are borrowed from here. The .pth file that leads to this checkout is not followed.
        (packages,) = tmp_path.glob("venv/lib/*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    environment = os.environ | {"PATH": f"{scripts}:{os.environ['PATH']}", "XDG_DATA_HOME": str(tmp_path)}

    assert len(OF_OTHERS) == 2
    for code, shown in OF_OTHERS:
        printed = subprocess.check_output([scripts / "python", "-c", code], cwd=tmp_path, env=environment)
        assert shows(shown, printed.decode())
