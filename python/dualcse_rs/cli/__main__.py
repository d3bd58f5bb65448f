"""Runs the command line as `python -m dualcse_rs.cli`."""

from . import main

main()
