"""A layer imports only those before it."""

import ast
from pathlib import Path

import pytest

import ssmikf

ROOT = Path(ssmikf.__file__).parent
LAYERS = """progress extras kalman kernels data terms problem engines optimize selection posterior io results models
databank batch sklearn cli"""


@pytest.mark.parametrize("layer", LAYERS.split())
def test_imports_go_one_way(layer):
    allowed = LAYERS.split()[: LAYERS.split().index(layer) + 1]
    for path in [*ROOT.glob(f"{layer}.py"), *ROOT.glob(f"{layer}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(path.relative_to(ROOT).parts):
                assert (node.module or node.names[0].name).split(".")[0] in allowed, path.name


def test_every_layer_is_listed():
    assert {path.stem for path in ROOT.iterdir() if not path.name.startswith(("_", ".", "py.typed"))} == set(
        LAYERS.split()
    )
