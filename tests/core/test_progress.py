import logging

import pytest

from slr_core import Progress
from slr_core.plugin_tools import quantity


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((0, "signer"), "0 signers"),
        ((1, "signer"), "1 signer"),
        ((2038, "test clip"), "2,038 test clips"),
        ((1, "file has", "files have"), "1 file has"),
        ((2, "file has", "files have"), "2 files have"),
    ],
)
def test_quantity_selects_singular_or_plural(arguments, expected):
    assert quantity(*arguments) == expected


def test_progress_note_logs_a_warning_by_default(caplog):
    Progress().note("2 files were not read.")
    assert caplog.record_tuples == [("slr", logging.WARNING, "2 files were not read.")]
