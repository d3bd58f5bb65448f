"""Starts the `dualcse` command, so that a signal ends it cleanly at any moment."""

import atexit
import gc
import os
import signal
import sys


def main() -> None:
    interrupt = signal.getsignal(signal.SIGINT)
    if interrupt is signal.default_int_handler:
        # Nothing needs cleaning up yet, and an interrupted import prints a traceback.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Imports make many objects and no garbage, and at exit there is no need to look for any.
    gc.set_threshold(200_000)
    # PyTorch's extensions would report what is left as leaked.
    atexit.register(lambda: None if "torch" in sys.modules else gc.freeze())
    # Else NumPy's idle threads spin, on the cores that start-up and the core need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Typer's pydantic would search every installed package for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from . import cli

    try:
        signal.signal(signal.SIGINT, interrupt)
        # Unwinding removes drafts and temporary files, as it does for Ctrl-C.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        cli.main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
