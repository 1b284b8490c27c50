"""Register the built-in layouts through the public plugin hook."""

from collections.abc import Iterator

from slr_core.plugins.hooks import hookimpl
from slr_core.plugins.specs import LayoutSpec

PACKAGE = "slr_core.datasets.layouts"


@hookimpl
def slr_layouts() -> Iterator[LayoutSpec]:
    yield LayoutSpec("wlasl", f"{PACKAGE}.wlasl:read_wlasl")
    yield LayoutSpec("autsl", f"{PACKAGE}.autsl:read_autsl")
    yield LayoutSpec("asl-citizen", f"{PACKAGE}.published_tables:ASL_CITIZEN")
    yield LayoutSpec("include", f"{PACKAGE}.published_tables:INCLUDE")
    yield LayoutSpec("asl-signs", f"{PACKAGE}.published_tables:ASL_SIGNS")
    # These fallbacks are tried in this order, after every layout for a specific data set.
    yield LayoutSpec("manifest", f"{PACKAGE}.manifest:read_manifest", last_resort=True)
    yield LayoutSpec("elan", f"{PACKAGE}.elan:read_elan_corpus", last_resort=True)
    yield LayoutSpec("takes", f"{PACKAGE}.takes:read_takes", last_resort=True)
    yield LayoutSpec("lsa64", f"{PACKAGE}.lsa64:read_lsa64", last_resort=True)
    yield LayoutSpec("folders", f"{PACKAGE}.directories:read_directory_tree", last_resort=True)
