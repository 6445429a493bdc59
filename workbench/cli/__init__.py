"""The `workbench` command. Each subcommand is a module with `SUMMARY`, `describe` and `run`.

All of them are imported for every call, so none may import Jupyter or another optional package at
its top: `doctor` has to run in a broken install.
"""

import argparse
import io
import sys
from collections.abc import Sequence

import workbench
from workbench.cli import check, doctor, grade, lab

COMMANDS = {"lab": lab, "check": check, "grade": grade, "doctor": doctor}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A name may hold what the terminal cannot show.
    parser = _parser()
    options, others = parser.parse_known_args(argv)
    if "others" in options:  # The subcommand passes them on to another program.
        options.others = others
    elif others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    if options.command is None:
        parser.print_help()
        return 0
    return int(COMMANDS[options.command].run(options))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="workbench", description="Autograd Workbench: see backpropagation, trust a gradient."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {workbench.__version__}")
    commands = parser.add_subparsers(dest="command", title="commands")
    for name, command in COMMANDS.items():
        command.describe(commands.add_parser(name, help=command.SUMMARY))
    return parser
