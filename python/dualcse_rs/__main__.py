"""Starts the `dualcse` command, so that a signal ends it cleanly at any moment."""

import signal
import sys


def main() -> None:
    interrupt = signal.getsignal(signal.SIGINT)
    if interrupt is signal.default_int_handler:
        # Nothing needs cleaning up yet, and an interrupted import prints a traceback.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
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
