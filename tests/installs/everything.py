"""Every package together. Run by `nox -s wheels`."""

import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen

import numpy as np

from slr_core.plugin_tools import write_video
from slr_keypoints import demo

SLR = Path(sys.executable).with_name("slr")

demo.generate_clip("wave", "flat", np.random.default_rng(0)).save("sign.npz")
write_video(Path("wall.mp4"), np.full((8, 96, 96, 3), 120, np.uint8))
sign, wall = (
    subprocess.run([SLR, "predict", clip], capture_output=True, text=True)
    for clip in ("sign.npz", "wall.mp4")
)
assert sign.stdout.startswith("sign.npz: "), sign
assert "no signer was found" in wall.stderr, wall
subprocess.run([SLR, "doctor"], check=True)

with subprocess.Popen([SLR, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
    try:
        url = re.search(r"http://\S+", server.stdout.readline())[0]
        assert b"Sign live" in urlopen(url).read()
        assert b"import " in urlopen(urljoin(url, "page.js")).read()
    finally:
        server.terminate()
