"""manyview serve"""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from manyview.cli.arguments import Force, open_model
from manyview.cli.terminal import hangup_as_termination
from manyview.errors import InputError, needs_extra

if TYPE_CHECKING:
    from manyview.model.model import Model

_POSITIVE = Parameter(validator=validators.Number(gt=0))


def serve(
    model: Path,
    /,
    *,
    port: int = 8000,
    host: str = "127.0.0.1",
    token_file: Path | None = None,
    state: Path | None = None,
    events: Path | None = None,
    notify: str | None = None,
    false_alarm_rate: float | None = None,
    max_megabytes: Annotated[float, _POSITIVE] = 16,
    max_rows: Annotated[int, _POSITIVE] = 10_000,
    max_groups: Annotated[int, _POSITIVE] = 10_000,
    force: Force = False,
) -> None:
    """Score rows, images or sounds that are sent over HTTP.

    Args:
        model: A file from manyview fit. It is loaded again whenever it changes.
        port: The port to listen on; 0 takes a free one.
        host: The address to listen on. Any but a loopback address takes a token.
        token_file: A file with the secret that callers must send. Or else set MANYVIEW_TOKEN.
        state: Keep windows and open events in this file, and go on from it after a restart.
        events: Add each event to a .csv or .jsonl file, when it opens and when it closes.
        notify: Post each event to this URL of Alertmanager or a chat webhook, or to the URL in this file.
        false_alarm_rate: The share of normal rows to flag, in place of the model's.
        max_megabytes: The largest body of a request.
        max_rows: The most rows in a request.
        max_groups: The most groups whose past is kept.
        force: Replace a file of another kind, or the state of another model.
    """
    with needs_extra("serve", "The service"):
        from manyview.serve.app import listen, new_app, run
        from manyview.serve.guard import TOKEN_VARIABLE, Limits, check_exposure
        from manyview.serve.service import Service
    from manyview.io.results.kinds import EVENTS, STATE
    from manyview.io.results.live_files import live_writer
    from manyview.io.results.outputs import prepare_outputs
    from manyview.model.thresholds import set_false_alarm_rate
    from manyview.notify import Webhook

    def open_to_serve(path: Path) -> "Model":
        fitted = open_model(path, {})
        if events or notify:
            fitted.check_has_events("`events`" if events else "`notify`")
        set_false_alarm_rate(fitted, false_alarm_rate)
        return fitted

    if token_file and not token_file.is_file():
        raise InputError(f"There is no file {token_file}.")
    token = token_file.read_text("utf-8", "replace").strip() if token_file else os.environ.get(TOKEN_VARIABLE) or None
    check_exposure(host, token)
    webhook = None if notify is None else Webhook(notify)
    prepare_outputs({STATE: state, EVENTS: events}, [model], force)
    limits = Limits(body_bytes=int(max_megabytes * 2**20), rows=max_rows, groups=max_groups)
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        write = stack.enter_context(live_writer(events, EVENTS, append=True)) if events else None
        service = Service(
            model, open_to_serve, stack, limits=limits, state=state, write_events=write, webhook=webhook, force=force
        )
        with hangup_as_termination():
            run(new_app(service, token), listener)
