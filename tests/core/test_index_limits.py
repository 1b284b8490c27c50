"""Tests that tables and ELAN files are rejected if parsing them would exceed a size limit."""

import io
import zipfile

import openpyxl
import pytest

from slr_core import DataError
from slr_core.annotations import index_files, workbooks
from slr_core.annotations.elan import ElanFile
from slr_core.annotations.tables import read_sheets

SHEET_PART = "xl/worksheets/sheet1.xml"


def write_workbook(path, part, old, new):
    """Write a manifest of one clip, with `old` replaced by `new` in the XML of `part`."""
    workbook = openpyxl.Workbook()
    for row in (["path", "label"], ["a.mp4", "yes"]):
        workbook.active.append(row)
    workbook.save(content := io.BytesIO())
    source = zipfile.ZipFile(content)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in source.namelist():
            text = source.read(name).decode()
            archive.writestr(name, text.replace(old, new, 1) if name == part else text)
    return path


@pytest.mark.parametrize(
    ("part", "old", "new", "message"),
    [
        (SHEET_PART, "</sheetData>", '<row r="2000000000"/></sheetData>', "1,000 rows"),
        (SHEET_PART, "</sheetData>", '<row><c r="XFD3"/></row></sheetData>', "5,000 cells"),
        (SHEET_PART, "<worksheet", '<!DOCTYPE x [<!ENTITY a "b">]><worksheet', "DOCTYPE"),
        ("xl/styles.xml", "</cellXfs>", "<xf/>" * 2000 + "</cellXfs>", "1,000 XML tags"),
        (SHEET_PART, ">yes<", f">{'x' * 3000}<", "2,000 characters"),
    ],
    ids=["row index", "column index", "entities", "styles", "text"],
)
def test_workbook_over_limit_is_rejected(tmp_path, monkeypatch, part, old, new, message):
    monkeypatch.setattr(workbooks, "MAX_ROW_COUNT", 1000)
    monkeypatch.setattr(workbooks, "MAX_CELL_COUNT", 5000)
    monkeypatch.setattr(workbooks, "MAX_METADATA_TAG_COUNT", 1000)
    monkeypatch.setattr(workbooks, "MAX_INDEX_BYTES", 2000)
    with pytest.raises(DataError, match=message):
        read_sheets(write_workbook(tmp_path / "a.xlsx", part, old, new))


@pytest.mark.parametrize(
    ("character", "count", "message"),
    [
        (",", 16_384, "16,384 columns"),
        ("\n", 2**20 + 1, "1,048,576 rows"),
        (";", 10**7 + 1, "values"),
    ],
)
def test_text_table_over_limit_is_rejected(tmp_path, character, count, message):
    (tmp_path / "a.csv").write_text(character * count)
    with pytest.raises(DataError, match=message):
        read_sheets(tmp_path / "a.csv")


def test_elan_file_with_too_many_elements_is_rejected(tmp_path):
    (tmp_path / "a.eaf").write_bytes(b"<a>" * (index_files.MAX_XML_TAG_COUNT + 1))
    with pytest.raises(DataError, match="XML tags"):
        ElanFile.read(tmp_path / "a.eaf")
    (tmp_path / "a.eaf").write_text(
        f"<ANNOTATION_DOCUMENT>{'<TIER/>' * 2001}</ANNOTATION_DOCUMENT>"
    )
    with pytest.raises(DataError, match="2,000 tiers"):
        ElanFile.read(tmp_path / "a.eaf")
