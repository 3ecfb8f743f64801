"""The `streamgda` command: what surrounds every subcommand."""

import os
import signal
import sys
import warnings

import click
from numba.core import event

from streamgda.cli.commands import streamgda
from streamgda.errors import InputError
from streamgda.text import printable


def _say(kind: str, message: object) -> None:
    click.echo(f"{kind}: {printable(' '.join(str(message).splitlines()))}", err=True)


class _CompilingNotice(event.Listener):
    """Explains the pause on a first run."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said:
            self.said = True
            click.echo("Compiling kernels for this machine. Later runs skip this.", err=True)

    def on_end(self, ended: event.Event) -> None:
        pass


def main() -> None:
    event.register("numba:compile", _CompilingNotice())
    warnings.showwarning = lambda message, *_, **__: _say("warning", message)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        streamgda(prog_name="streamgda", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _say("error", error.format_message())
        sys.exit(error.exit_code)
    except (InputError, OSError, MemoryError) as error:
        _say("error", str(error) or "Out of memory. Use fewer features, classes or threads.")
        sys.exit(1)
    except click.Abort:
        click.echo("Interrupted.", err=True)
        os._exit(130)  # Files are cleaned up by now, and a compiling thread can't be stopped.
