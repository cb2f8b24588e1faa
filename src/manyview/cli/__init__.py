"""The command line. Each command has a module, which imports the library only once the command runs."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from manyview import __version__
from manyview.cli.terminal import complain, messages_to_stderr, stop_cleanly_when_terminated
from manyview.core.files import privacy_scope
from manyview.errors import InputError, MissingExtraError

_COMMANDS = {
    "demo": "Fit, score and report on bundled real data.",
    "fit": "Learn what is normal, or learn classes, and save a model.",
    "score": "Score new data with a model.",
    "scan": "Find the odd rows of one file that has no clean part.",
    "update": "Teach a detector more normal rows, or known faults.",
    "serve": "Score rows, images or sounds that are sent over HTTP.",
    "evaluate": "Measure a model on labelled data.",
    "inspect": "Say what was understood of some data or of a model.",
    "calibrate": "Reset a detector's threshold from new normal data.",
    "extract": "Compute the views of images, video, sound or records once.",
    "benchmark": "Run the papers' protocols and print their tables.",
}

app = App(
    name="manyview",
    help="Anomaly detection and classification for samples that are described by several views.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative_bool=(), negative_iterable=(), json_list=False, json_dict=False),
    print_error=False,
    exit_on_error=False,
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
for position, (name, summary) in enumerate(_COMMANDS.items()):
    app.command(f"manyview.cli.{name}:{name}", help=summary, sort_key=position)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 2 for a mistake that the user can fix, and 1 if the system fails."""
    # Collecting the libraries' objects on the way out would take a fifth of a short run. Triton reports them as leaks.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
    try:
        with messages_to_stderr(), stop_cleanly_when_terminated(), privacy_scope():
            status = app(sys.argv[1:] if arguments is None else list(arguments))
            sys.stdout.flush()
    except (InputError, MissingExtraError, CycloptsError, PermissionError) as error:
        return complain(error, 2)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would flush again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return complain(error, 1)
    except MemoryError:
        return complain("There is not enough memory for this data.", 1)
    except KeyboardInterrupt:
        return complain("Interrupted.", 130)
    return status or 0
