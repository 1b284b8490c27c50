"""Synthetic data sets, for trying out training without any recordings."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from slr_core.clips.disk_cache import Cache
from slr_core.plugins.capabilities import require_demo
from slr_core.plugins.reader import Reader


def ensure_demo_dataset(name: str, reader: Reader[Any]) -> Path:
    """Return the directory of the synthetic data set `name`. `reader` writes it on first use."""
    root_directory = Cache().find_writable_directory()
    if root_directory != Cache().folder:  # the fallback is world-writable, so it is untrusted
        root_directory = Path(tempfile.mkdtemp(prefix="slr-"))
    directory = root_directory / "slr-demo" / name
    if not directory.exists():
        directory.parent.mkdir(parents=True, exist_ok=True)
        staging_directory = Path(tempfile.mkdtemp(dir=directory.parent))
        try:
            require_demo(reader).write_demo(staging_directory)
            staging_directory.rename(directory)
        except OSError:
            if not directory.exists():  # otherwise another run finished first
                raise
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
    return directory
