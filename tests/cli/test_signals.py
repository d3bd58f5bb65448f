import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="It sends POSIX signals.")

INTERRUPTED_IMPORT = """
import os, signal, sys

class Interrupter:
    def find_spec(self, name, *_):
        if name == MODULE:
            os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupter())
from dualcse_rs.__main__ import main
sys.argv = ["dualcse", "search", "missing.csv", "soup"]
main()
"""


@pytest.mark.parametrize("module", ["typer", "numpy"])
def test_ctrl_c_during_start_up_prints_no_traceback(module):
    code = f"MODULE = {module!r}{INTERRUPTED_IMPORT}"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.returncode in (130, -signal.SIGINT)
    assert not ended.stderr.strip()


def test_sigterm_leaves_no_copy_of_standard_input(tmp_path):
    command = [sys.executable, "-m", "dualcse_rs", "search", "-", "soup"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
        # More than a pipe holds, so the command is copying by the time that this returns.
        process.stdin.write(b"the soup was cold\n" * 100_000)
        process.stdin.flush()
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())
