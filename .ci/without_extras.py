"""A pytest plugin for .ci/lowest: skips the tests that need more than the base install."""

from importlib.util import find_spec
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1] / "tests"
# The package imports these without a guard, in the modules that only the extras reach.
TRAINING = {"accelerate", "matplotlib", "onnx", "onnxscript", "torch", "transformers"}


def needs_more(raised):
    error = raised.value
    if isinstance(error, pytest.Collector.CollectError) and error.__cause__:
        return needs_more(pytest.ExceptionInfo.from_exception(error.__cause__))
    if isinstance(error, ModuleNotFoundError) and not find_spec(error.name.partition(".")[0]):
        return error.name in TRAINING or TESTS in Path(raised.traceback[-1].path).parents
    # The package's own error, raised or printed.
    return "which is in the extra dualcse-rs[" in str(error)


def skipped(report):
    report.outcome, report.longrepr = "skipped", (report.nodeid, 0, "needs an extra")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if report.failed and needs_more(report.call.excinfo):
        skipped(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    report = yield
    if report.failed and call.excinfo and needs_more(call.excinfo):
        skipped(report)
    return report
