"""Draw the manual's pictures by running its pages: python docs/pictures.py [PAGE ...]

A page that saves NAME.png and shows pictures/NAME.png gets that picture.
"""

import contextlib
import re
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

HERE = Path(__file__).resolve().parent


def draw(page):
    text = page.read_text("utf-8")
    names = re.findall(r"pictures/([\w-]+\.png)", text)
    if not names:
        return
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
        plt.close("all")
        for name in names:
            # A palette makes the files about a third as large.
            picture = Image.open(name).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=1)
            picture.save(HERE / "pictures" / name, optimize=True)


if __name__ == "__main__":
    plt.switch_backend("agg")
    plt.rcParams["savefig.dpi"] = 80
    for page in [Path(name) for name in sys.argv[1:]] or sorted(HERE.rglob("*.md")):
        draw(page)
