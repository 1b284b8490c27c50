"""Bearer token authentication for the take routes.

Requests carry the token in a header. A cookie would be sent to every port of the host, and a query
parameter would reach logs. The printed URL has it in the fragment, which browsers never send.
"""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import platformdirs
from fastapi import Depends, HTTPException
from fastapi.requests import HTTPConnection

from slr_core import OptionError
from slr_core.plugin_tools import replacing

TOKEN_FORMAT = re.compile(r"[0-9a-f]{48}")
TOKEN_SUBPROTOCOL_PREFIX = "token."  # a browser's WebSocket cannot set other headers
MISSING_TOKEN_MESSAGE = (
    "Takes need the server's token. Open the whole address that slr serve printed, or send its "
    "token in the header 'Authorization: Bearer TOKEN'."
)


def get_token_path() -> Path:
    """Return the path of the user's token file."""
    return platformdirs.user_state_path("slr") / "serve-token"


def generate_token() -> str:
    """Return a new random token."""
    return secrets.token_hex(24)


def load_token(path: Path) -> str:
    """Return the token in `path`, regenerating it if missing, malformed or not owner-only.

    Raises:
        OSError: The file cannot be read or written.
    """
    with suppress(FileNotFoundError):
        token = path.read_text(errors="replace").strip()
        is_private = os.name == "nt" or not path.stat().st_mode & 0o077  # Windows uses ACLs
        if is_private and TOKEN_FORMAT.fullmatch(token):
            return token
        path.unlink()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.parent.chmod(0o700)
    # If another server writes the file first, both use its token.
    with suppress(OptionError), replacing(path, overwrite=False) as file:
        os.chmod(file.name, 0o600)
        file.write(f"{generate_token()}\n".encode())
    if not TOKEN_FORMAT.fullmatch(token := path.read_text(errors="replace").strip()):
        raise OSError(f"Another program is writing {path}")
    return token


def has_token(connection: HTTPConnection) -> bool:
    """Return whether `connection` has the server token as a bearer token or subprotocol."""
    scheme, _, credentials = connection.headers.get("authorization", "").partition(" ")
    candidates = [credentials.strip()] if scheme.lower() == "bearer" else []
    candidates += (
        subprotocol.removeprefix(TOKEN_SUBPROTOCOL_PREFIX)
        for subprotocol in connection.scope.get("subprotocols", ())
    )
    expected = connection.app.state.token.encode()
    return any(secrets.compare_digest(candidate.encode(), expected) for candidate in candidates)


def require_token(connection: HTTPConnection) -> None:
    """Raise `HTTPException` 401 unless `connection` has the server token."""
    if not has_token(connection):
        raise HTTPException(401, MISSING_TOKEN_MESSAGE, {"WWW-Authenticate": "Bearer"})


HasToken = Annotated[bool, Depends(has_token)]
