"""LSA64 (Ronchetti and others, 2016): no index, and clips named `sign_signer_take`."""

import re

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.directory import Folder
from slr_core.datasets.layouts.unused_tables import describe_unused_files
from slr_core.media.clip import Clip

TERMS = "LSA64 (Ronchetti and others, 2016): CC BY-NC-SA 4.0; non-commercial use only."
FILE_STEM = re.compile(r"0(0[1-9]|[1-5]\d|6[0-4])_0(0[1-9]|10)_00[1-5]")
LABELS = (
    *("Opaque", "Red", "Green", "Yellow", "Bright", "Light-blue", "Colors", "Pink", "Women"),
    *("Enemy", "Son", "Man", "Away", "Drawer", "Born", "Learn", "Call", "Skimmer", "Bitter"),
    *("Sweet milk", "Milk", "Water", "Food", "Argentina", "Uruguay", "Country", "Last name"),
    *("Where", "Mock", "Birthday", "Breakfast", "Photo", "Hungry", "Map", "Coin", "Music"),
    *("Ship", "None", "Name", "Patience", "Perfume", "Deaf", "Trap", "Rice", "Barbecue"),
    *("Candy", "Chewing-gum", "Spaghetti", "Yogurt", "Accept", "Thanks", "Shut down", "Appear"),
    *("To land", "Catch", "Help", "Dance", "Bathe", "Buy", "Copy", "Run", "Realize", "Give"),
    "Find",
)


def read_lsa64(directory: Folder) -> Dataset | None:
    """Return the LSA64 data set in `directory`, or None if its file names do not match."""
    matches = {path: match for path in directory.files if (match := FILE_STEM.fullmatch(path.stem))}
    # In several directories, or among other file names, the numbers may be a user's own scheme.
    is_standard_layout = len({path.parent for path in matches}) == 1 and len(matches) > 0.9 * len(
        directory.files
    )
    if directory.source.layout != "lsa64" and (directory.source.pattern or not is_standard_layout):
        return None
    clips = (
        Clip(path.stem, path, LABELS[int(match[1]) - 1], signer=str(int(match[2])))
        for path, match in matches.items()
    )
    return Dataset(
        tuple(clips),
        terms=TERMS,
        held_out=0.2,
        notes=(*describe_unused_files(directory),),
        public_name="LSA64",
    )
