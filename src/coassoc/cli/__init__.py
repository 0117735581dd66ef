"""The command line. Commands import scanpy lazily, so that help and usage errors are immediate."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from .._base import processes
from . import _errors
from ._abundance import abundance
from ._demo import demo
from ._editing import annotate, subcluster
from ._report import report
from ._run import run

# Ctrl-C, `kill`, a closed terminal, and the limit warnings of batch schedulers. Windows lacks some.
_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGXCPU", "SIGUSR1", "SIGUSR2")
STOP_SIGNALS = [number for number in signal.Signals if number.name in _SIGNAL_NAMES]


@click.group(
    commands=[run, report, annotate, subcluster, abundance, demo],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="coassoc")
def commands() -> None:
    """Repeat a single-cell clustering under perturbation, and show what holds."""


@contextmanager
def _ensure_writable_caches() -> Iterator[None]:
    """Importing scanpy fails unless numba has a writable cache directory."""
    if os.access(Path.home(), os.W_OK):
        yield
        return
    with TemporaryDirectory() as directory:
        os.environ.setdefault("MPLCONFIGDIR", directory)
        if not os.access(Path(__file__).parent, os.W_OK):
            os.environ.setdefault("NUMBA_CACHE_DIR", directory)
        yield


def _handle_signal(number: int, _frame: object) -> None:
    """Exit by raising an exception, so that temporary files are removed."""
    for other in STOP_SIGNALS:  # a second signal would interrupt the cleanup
        signal.signal(other, signal.SIG_IGN)
    if number == signal.SIGINT:
        raise KeyboardInterrupt
    sys.exit(128 + number)


def main() -> None:
    processes.reduce_gc_frequency()
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _handle_signal)
    # When one of zarr's reads fails, asyncio logs the other pending reads.
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    try:
        with _ensure_writable_caches():
            commands(prog_name="coassoc", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.Abort:
        click.echo("Interrupted.", err=True)
        sys.exit(130)
    except _errors.USER_ERRORS as error:
        options = {option.name for command in commands.commands.values() for option in command.params}
        click.echo(f"Error: {_errors.format_error(error, options)}", err=True)
        sys.exit(getattr(error, "exit_code", 1))
