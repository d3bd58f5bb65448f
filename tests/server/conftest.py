import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

REVIEWS = Path(__file__).parents[2] / "examples" / "reviews.csv"


@pytest.fixture(scope="session")
def serving():
    """Runs `dualcse serve` in a folder, on a free port of loopback, and gives its address."""
    pytest.importorskip("fastapi")

    @contextmanager
    def serve(folder, *flags, source=REVIEWS, ending=signal.SIGINT):
        command = [sys.executable, "-m", "dualcse_rs", "serve", source, "--port", "0", *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=folder, **pipes) as process:
            try:
                line = process.stdout.readline()
                assert line.startswith("Serving on "), process.stderr.read()
                yield line.split()[-1]
            finally:
                process.send_signal(ending)
            assert "Traceback" not in process.stderr.read()

    return serve
