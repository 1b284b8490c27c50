"""Put a trained run into a ready-made model's package, with its weights in half precision.

python packages/pack.py RUN asl100|asl2000 [DATA...]

With DATA, each record of the leakage index gains the current fingerprints of the clip with which it
shares a key. That gives an older model the kinds of fingerprint that were added after its run.
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from slr_core import DataSource, Recognizer
from slr_core.datasets.digests import hash_key
from slr_core.evaluation.listing import list_evaluation_clips
from slr_core.model_store.index_file import FINGERPRINT_KINDS
from slr_core.model_store.leakage_index import ClipRecord
from slr_core.progress import LOGGING_PROGRESS


def add_fingerprints(recognizer: Recognizer, data_paths: list[str]) -> list[ClipRecord]:
    """Return the model's records, each with the fingerprints of its clip in `data_paths`."""
    identities = {
        hash_key(key): clip.identity
        for path in data_paths
        for clip in list_evaluation_clips(recognizer, DataSource(Path(path)), LOGGING_PROGRESS)
        if clip.digest
        for key in clip.identity.keys
    }
    records = []
    for record in recognizer.card.clips:
        identity = record.identity
        keys = (key for key in map(hash_key, identity.keys) if key in identities)
        if key := next(keys, None):
            merged = identity | identities[key]
            identity = replace(
                identity, **{kind: getattr(merged, kind) for kind in FINGERPRINT_KINDS}
            )
        records.append(record.model_copy(update={"identity": identity}))
    return records


if __name__ == "__main__":
    run, name, *data_paths = sys.argv[1:]
    recognizer = Recognizer.load(run)
    clips = add_fingerprints(recognizer, data_paths)
    for member in recognizer.members:
        member.network.half()
    members = [
        replace(m, prototype_head=m.require_prototype_head().convert_arrays(np.float16))
        for m in recognizer.members
    ]
    card = recognizer.card.with_fields(language="American Sign Language", clips=clips)
    folder = Path(__file__).parent / f"slr-{name}/src/slr_{name}/model"
    shutil.rmtree(folder, ignore_errors=True)
    replace(recognizer, members=members, card=card).save(folder)
