"""The model card: a model directory's `README.md`, rendered from `model_card.md.jinja`.

User text, such as labels and terms, appears only in indented code blocks. Markdown parses no markup
in those, and no text can terminate one. Signers and clips are counted, but never named.
"""

import hashlib
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

from slr_core.model_store.config import ModelConfig
from slr_core.model_store.leakage_index import has_fingerprint
from slr_core.progress import quantity
from slr_core.utils.atomic_write import write_file

MODEL_CARD_FILE_NAME, TEMPLATE_NAME = "README.md", "model_card.md.jinja"
LINE_WIDTH = 100
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def write_model_card(directory: Path, config: ModelConfig) -> None:
    """Write the model card of `config` to `directory`, unless its README was edited by a user."""
    path = directory / MODEL_CARD_FILE_NAME
    if not path.exists() or _has_valid_checksum(path.read_bytes()):
        content = f"{_render_model_card(config).rstrip()}\n\n".encode()
        write_file(path, content + _format_checksum(content))


def _render_model_card(config: ModelConfig) -> str:
    import jinja2  # deferred, because loading a model imports this module

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "code_block": _format_code_block,
        "percent": "{:.1%}".format,
        "thousands": "{:,}".format,
        "quantity": quantity,
    }
    metadata = config.card
    # A run also lists clips whose files were missing. Those have no fingerprint and no digest.
    training_records = [
        record
        for record in metadata.clips
        if record.part == "train"
        and (record.identity.keys if record.by_name else has_fingerprint(record.identity))
    ]
    signers = {(record.signer, record.origin) for record in training_records if record.signer}
    return environment.get_template(TEMPLATE_NAME).render(
        config=config,
        metadata=metadata,
        clip_count=len(training_records),
        signer_count=len(signers),
        member_lines=[
            f"{member.architecture}, weight {member.weight:.2f}" for member in config.members
        ],
        has_hashed_names=any(record.by_name for record in (*metadata.clips, *metadata.inherited)),
    )


def _format_code_block(lines: Iterable[str]) -> str:
    """Return `lines` as an indented code block, wrapped and without control characters."""
    wrapper = textwrap.TextWrapper(LINE_WIDTH, break_long_words=False, break_on_hyphens=False)
    rows = (row for line in lines for row in wrapper.wrap(CONTROL_CHARACTER.sub(" ", line)))
    return "\n".join(f"    {row}" for row in rows)


def _format_checksum(content: bytes) -> bytes:
    """Return an HTML comment line with the first 16 hex digits of the SHA-256 of `content`."""
    return f"<!-- slr {hashlib.sha256(content).hexdigest()[:16]} -->\n".encode()


def _has_valid_checksum(content: bytes) -> bool:
    body = content.rpartition(b"<!--")[0]
    return content == body + _format_checksum(body)
