"""Run one part of a suite, and append a line to `results.jsonl` for each test. Both sides run this file.

    python driver.py cpython|numpy MODULE

Each line is [test, status, cause]. A test's last line counts, so one that never ends is left as "started".
"""

import importlib
import json
import os
import sys
import unittest

RESULTS = os.path.abspath("results.jsonl")
PID = os.getpid()


def record(test, status, cause=""):
    if os.getpid() == PID:  # a test's fork may come back here
        with open(RESULTS, "a") as results:
            print(json.dumps([test, status, cause[:300]]), file=results)


class UnittestRecorder(unittest.TestResult):
    def startTest(self, test):
        super().startTest(test)
        record(test.id(), "started")

    def addSuccess(self, test):
        record(test.id(), "passed")

    def addSkip(self, test, reason):
        record(getattr(test, "test_case", test).id(), "skipped", reason)  # it may be a subtest

    def addError(self, test, error):
        record(test.id(), "failed", f"{error[0].__name__}: {error[1]}")

    addFailure = addExpectedFailure = addError

    def addSubTest(self, test, subtest, error):
        if error:
            self.addError(test, error)


def run_cpython(module):
    from test import support

    support.use_resources = []  # no "network", and nothing else that a test must ask for
    support.verbose = 0
    try:
        suite = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(f"test.{module}"))
    except Exception as error:
        record(module, "failed", f"{type(error).__name__}: {error}")
    else:
        # A vsock leads to the hypervisor from any network namespace.
        tests = [test for test in flattened(suite) if "VSOCK" not in test.id()]
        unittest.TestSuite(tests).run(UnittestRecorder())


def flattened(suite):
    for each in suite:
        yield from flattened(each) if isinstance(each, unittest.TestSuite) else [each]


class PytestRecorder:
    def pytest_runtest_logstart(self, nodeid):
        record(nodeid, "started")

    def pytest_runtest_logreport(self, report):
        if not report.passed:
            self.pytest_collectreport(report)
        elif report.when == "call":
            record(report.nodeid, "passed")

    def pytest_collectreport(self, report):
        if not report.passed:
            crash = getattr(report.longrepr, "reprcrash", None)
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext[-300:]
            record(report.nodeid, report.outcome, crash.message if crash else reason)


def run_numpy(module):
    import numpy
    import pytest

    root = numpy.__path__[0]
    # numpy.test() leaves out the same tests. Rewriting asserts would only make the messages longer.
    options = ["-m", "not slow", "--assert=plain", "--tb=line", "-qq", "-p", "no:cacheprovider"]
    options += ["--continue-on-collection-errors", "--rootdir", root, "-c", os.devnull, "--confcutdir", root]
    pytest.main([*options, os.path.join(root, module)], plugins=[PytestRecorder()])


if __name__ == "__main__":
    suite, module = sys.argv[1:]
    os.mkdir("work")
    os.chdir("work")
    {"cpython": run_cpython, "numpy": run_numpy}[suite](module)
