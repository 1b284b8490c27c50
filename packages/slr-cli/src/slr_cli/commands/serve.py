from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

import slr_core
from slr_cli import arguments, terminal
from slr_core.plugin_tools import missing_extra


def serve_page(
    *,
    model: Annotated[
        str | None,
        Option(
            help="The model for recognition, and the base model for the takes.",
            show_default="asl100 for recognition, asl2000 as the base",
        ),
    ] = None,
    dictionary: Annotated[
        str | None, Option(help="The model to look signs up in.", show_default="asl2000")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    signs: Annotated[Path, Option(help="The directory for recorded takes.")] = Path("signs"),
    assignments: arguments.InputOverridesOption = None,
) -> None:
    """Serve a page and an HTTP API on this computer, to recognise, look up and record signs."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "websockets"))):
        raise missing_extra("Serving", "slr-cli", "serve")
    if signs.is_file():
        raise slr_core.OptionError(f"--signs {signs} is a file. Give a directory for the takes.")
    from slr_cli.web import auth, server
    from slr_cli.web.state import NamedModel

    @cache
    def load_named_model(name: str) -> NamedModel:
        return NamedModel(
            Path(name).resolve().name, arguments.load_recognizer(name, "cpu", assignments)
        )

    with server.create_listener(port) as listener:
        served = load_named_model(model or slr_core.DEFAULT_MODEL)
        default_base = slr_core.default_base()
        if not dictionary and default_base != slr_core.DEFAULT_MODEL:
            dictionary = default_base
        try:
            token = auth.load_token(auth.get_token_path())
        except OSError as error:
            token = auth.generate_token()
            terminal.print_note(
                f"Cannot save the token ({error}), so it is valid for this run only."
            )
        app = server.create_app(
            served.model,
            signs,
            token=token,
            name=served.name,
            dictionary=load_named_model(dictionary) if dictionary and dictionary != model else None,
            base=load_named_model(model or default_base).model,
        )
        host, bound_port = listener.getsockname()
        terminal.print_result(
            f"Open http://{host}:{bound_port}/#token={token} in a browser. Ctrl-C stops."
        )
        server.run_server(app, listener)
