"""The `workbench` command."""

import argparse
import difflib
import importlib
import platform
import sys
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import workbench
from workbench.backends.protocol import DeviceUnavailableError
from workbench.backends.registry import DEVICE_NAMES, probe
from workbench.checks import Report, check_statistics
from workbench.checks.all_ops import check_ops
from workbench.checks.files import SUFFIXES
from workbench.checks.op_samples import SAMPLES, Sample
from workbench.checks.table import WIDTH, as_text
from workbench.dtypes import FLOATS

# Found by its path, so that `doctor` works when what the views import is the thing missing.
FRONT_END = Path(workbench.__file__).parent / "views" / "static"
FRONT_END_FILES = ("widget.js", "widget.css")
# Each optional package, and what is lost without it.
PACKAGES = {
    "numba": "statistics of large cpu tensors are slower",
    "pygraphviz": "graphs cannot be laid out",
    "jupyterlab": "the notebooks cannot be opened",
    "anywidget": "views are not interactive",
    "tqdm": "`workbench check --all` cannot run",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = _parser()
    options = parser.parse_args(argv)
    if options.command == "check":
        return _check(options)
    if options.command == "doctor":
        return _doctor()
    parser.print_help()
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="workbench", description="Autograd Workbench: see backpropagation, trust a gradient."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {workbench.__version__}")
    commands = parser.add_subparsers(dest="command", title="commands")
    check = commands.add_parser(
        "check",
        help="check the gradients of mean, var and std, or of every op, on each device",
        description="Compare the gradients of mean, var and std, or of other ops, with finite "
        "differences. The exit status is 1 if one fails, or if a device named with --device cannot "
        "run the check.",
    )
    which = check.add_mutually_exclusive_group()
    which.add_argument("--all", action="store_true", help="check every differentiable op")
    which.add_argument(
        "--op",
        nargs="+",
        action="extend",
        type=_sample,
        metavar="NAME",
        help="check these ops, such as exp, linalg.inv or nn.functional.conv2d",
    )
    check.add_argument(
        "--save", type=_report_path, metavar="FILE", help="also write a .json or .html report"
    )
    floats = [dtype.name for dtype in FLOATS]
    for flag, choices in (("--device", DEVICE_NAMES), ("--dtype", floats)):
        check.add_argument(
            flag, nargs="+", action="extend", choices=choices, help="only these (default: all)"
        )
    commands.add_parser("doctor", help="list the devices, what is missing, and how to get it")
    return parser


def _sample(name: str) -> Sample:
    samples = {sample.path: sample for sample in SAMPLES}
    if name not in samples:
        alike = [path for path in samples if path.endswith(f".{name}")]
        alike = alike or difflib.get_close_matches(name, samples)
        cure = f"try {' or '.join(alike)}" if alike else "--all checks every one"
        raise argparse.ArgumentTypeError(f"there is no differentiable op {name!r}; {cure}")
    return samples[name]


def _report_path(name: str) -> Path:
    """Judged at once, and not after a check that took minutes."""
    path = Path(name)
    if path.suffix.lower() not in SUFFIXES:
        raise argparse.ArgumentTypeError(f"{name!r} must end in .json or .html")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"the folder {path.parent} does not exist; create it")
    return path


def _report(options: argparse.Namespace) -> Report:
    devices, dtypes = options.device or "all", options.dtype or "all"
    if not (options.all or options.op):
        return check_statistics(dim=(0, 2), devices=devices, dtypes=dtypes)
    from tqdm import tqdm  # Not at the top, so that `doctor` runs in a broken install.

    with tqdm(options.op or SAMPLES, desc="Checking", unit="op", leave=False) as samples:
        return check_ops(samples, devices, dtypes)


def _check(options: argparse.Namespace) -> int:
    report = _report(options)
    _print(as_text(report, compact=options.all))
    if options.save:
        report.save(options.save)
    ran = {row.device for row in report.rows if row.verdict != "unavailable"}
    missing = [device for device in dict.fromkeys(options.device or ()) if device not in ran]
    if missing:
        print(f"workbench check: nothing could run on {', '.join(missing)}", file=sys.stderr)
    return int(bool(missing) or report.verdict == "fail")


class Finding(NamedTuple):
    name: str
    is_present: bool
    detail: str  # What was found, or what is wrong and its cure.


def _doctor() -> int:
    """Always succeeds: most machines lack some device, and the rest still works."""
    _print(f"workbench {workbench.__version__}, Python {platform.python_version()}")
    for title, findings in (("Devices", _devices()), ("Software", _software())):
        _print(f"\n{title}")
        for name, is_present, detail in findings:
            label = f"  {name:<12}{'ok' if is_present else 'missing':<9}"
            indent = " " * len(label)
            _print(
                textwrap.fill(
                    detail,
                    WIDTH,
                    initial_indent=label,
                    subsequent_indent=indent,
                    break_on_hyphens=False,
                )
            )
    return 0


def _devices() -> Iterator[Finding]:
    for name in DEVICE_NAMES:
        found = probe(name)
        if isinstance(found, DeviceUnavailableError):
            yield Finding(name, False, f"{found.reason}. {found.cure}.")
            continue
        hardware = found.hardware + " (software, not a GPU)" * found.is_software
        floats = ", ".join(dtype.name for dtype in FLOATS if dtype.dtype in found.dtypes)
        on_host = ["matrix decompositions run on the host"] * found.decomposes_on_host
        yield Finding(name, True, "; ".join([hardware, floats, *found.caveats(), *on_host]))


def _software() -> Iterator[Finding]:
    for name, loss in PACKAGES.items():
        try:
            module = importlib.import_module(name)
        except Exception as error:  # A broken install can raise anything.
            cure = f"Run `python -m pip install --upgrade {name}`"
            yield Finding(name, False, f"{error}, so {loss}. {cure}.")
        else:
            yield Finding(name, True, str(getattr(module, "__version__", "installed")))
    if all((FRONT_END / name).is_file() for name in FRONT_END_FILES):
        yield Finding("front end", True, "built")
    else:
        cure = "In the source tree run `make lab`, or `npm ci && npm run build` inside widgets/"
        yield Finding("front end", False, f"not built, so views cannot be shown. {cure}.")


def _print(text: str) -> None:
    """Print on any terminal. A driver may name its adapter in characters that this one lacks."""
    encoding = sys.stdout.encoding or "ascii"
    print(text.encode(encoding, "replace").decode(encoding))
