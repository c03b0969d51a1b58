"""The check of libcore's folders in `make lint` finds each kind of fault."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CALL_BACK = "void fs_loop(fs_round *round)\n{\n    fs_round_run(round);\n}"


@pytest.mark.parametrize(
    ("name", "addition", "fault"),
    [
        ("base/arena.c", "/* fs_plan() */", ""),
        ("cloud/cloud.c", '#include "round/queue.h"', "which is in a folder above it"),
        ("cloud/cloud.c", '#include "../round/queue.h"', "by its path"),
        ("cloud/owners.h", '#include "cloud/cloud.h"', "a loop of includes"),
        ("round/state.c", CALL_BACK, "a loop of calls"),
        ("loose.c", "", "is in none of the folders"),
    ],
)
def test_layers(tmp_path, name, addition, fault):
    source = shutil.copytree(ROOT / "libcore/src", tmp_path / "src")
    with (source / name).open("a") as file:
        print(addition, file=file)
    command = [sys.executable, ROOT / "tests/core/check_layers.py", source]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == bool(fault)
    assert fault in done.stderr
