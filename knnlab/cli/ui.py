"""`knnlab ui`."""

import sys
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from knnlab.cli.options import TrackingUri
from knnlab.cli.terminal import say
from knnlab.errors import UserError


def ui(
    spec: Annotated[
        Path | None, Argument(help="Open at this spec's last sweep, not the store's.")
    ] = None,
    port: Annotated[
        int | None,
        Option(min=0, max=65535, metavar="N", help="Default: 5000. 0 takes any free one."),
    ] = None,
    tracking_uri: TrackingUri = None,
    browser: Annotated[bool, Option(help="Open the leaderboard in a browser.")] = True,
) -> None:
    """Show the latest leaderboard in MLflow's UI, served to this machine only."""
    from knnlab.spec.document import read_document
    from knnlab.spec.study import name_of

    name = name_of(read_document(spec)) if spec else None

    from knnlab.tracking import site
    from knnlab.tracking.address import locate

    address = locate(tracking_uri)
    if not address.site:
        raise UserError(f"{address.shown} has a UI of its own. Open the experiment there.")
    page = site.landing(address, name, spec)
    if address.is_server:
        _show(address.site + page, browser, wait=True)
        return
    with site.listen(port) as listener:
        link = f"http://127.0.0.1:{listener.getsockname()[1]}{page}"

        def ready() -> None:
            say(f"Serving {address.shown}. Ctrl-C stops it.")
            _show(link, browser, wait=False)

        site.serve(address, listener, link, ready)


def _show(link: str, browser: bool, wait: bool) -> None:
    say(link)
    sys.stdout.flush()
    if browser:  # in a thread, since opening may last as long as the browser does
        threading.Thread(target=webbrowser.open, args=[link], daemon=not wait).start()
