"""Programs and requests that several test modules send."""

import ssl

import httpx2

from benchmarks.serving import until

SUM = "print(sum(map(int, input().split())))"
ECHO = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read())"
SLEEP = "import time; time.sleep(60)"
C_SUM = '#include <stdio.h>\nint main(void) { int a, b; scanf("%d %d", &a, &b); printf("%d\\n", a + b); }'


class Api(httpx2.Client):
    """Plain HTTP to one service."""

    def __init__(self, url, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        no_certificates = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading them takes longer than most tests
        super().__init__(base_url=url, headers=headers, timeout=120, trust_env=False, verify=no_certificates)
        self.url, self.token = url, token

    def run(self, source=SUM, **fields):
        return self.post("/v1/runs", json={"source": source, **fields})

    def start(self, source=SLEEP, **fields):
        """The id of a run that was answered with 202."""
        answer = self.post("/v1/runs?wait=false", json={"source": source, **fields})
        assert answer.status_code == 202, answer.text
        return answer.json()["id"]

    def result(self, id):
        return self.get(f"/v1/runs/{id}?wait=true").json()

    def status_of(self, id):
        return self.get(f"/v1/runs/{id}").json()["status"]

    def hosts(self):
        return self.get("/v1/status").json().get("hosts", [])

    def await_processes(self, present):
        until(lambda: any(host["processes"] for host in self.hosts()) == present, "the count of processes")
