"""The folders of src form the layers that docs/architecture.md lists, and the check can tell."""

import pathlib
import subprocess
import sys

import pytest

SCRIPT = pathlib.Path(__file__).parents[2] / "scripts" / "check-includes"
TABLE = "docs/architecture.md"
SOUND_TREE = {
    TABLE: """| folder | job | may include |
| --- | --- | --- |
| `src/low` | the `bottom` | nothing |
| `src/side` | | `low` |
| `src/top`, `src/top/inner` | | `low`, `side/open.h` |
""",
    "src/low/CMakeLists.txt": "add_library(low STATIC)\n",
    "src/low/low.h": "#include <vector>\n",
    "src/side/CMakeLists.txt": "add_library(side STATIC)\ntarget_link_libraries(side PUBLIC low)\n",
    "src/side/open.h": '#include "low/low.h"\n',
    "src/side/closed.h": "",
    "src/top/top.h": '#include "low/low.h"\n#include "top/inner/inner.h"\n',
    "src/top/inner/inner.h": '#include "side/open.h"\n',
}


def check(*root):
    result = subprocess.run([sys.executable, SCRIPT, *root], capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def test_our_sources_keep_to_their_layers():
    assert check() == (0, "")


@pytest.mark.parametrize("file, addition, complaint", [
    ("src/low/low.cpp", '#include "top/top.h"', "src/low/low.cpp: may not include top/top.h"),
    ("src/low/low.h", "# include <top/top.h>", "src/low/low.h: may not include top/top.h"),
    ("src/low/low.h", '#include "../top/top.h"', "src/low/low.h: may not include top/top.h"),
    ("src/top/top.h", '#include "side/closed.h"', "src/top/top.h: may not include side/closed.h"),
    ("src/low/new/new.h", "", f"src/low/new: {TABLE} has no row for this folder"),
    (TABLE, "| `src/gone` | | nothing |", f"{TABLE}: src/gone has no sources"),
    ("src/low/CMakeLists.txt", "target_link_libraries(low\n  PRIVATE side)",
     "src/low/CMakeLists.txt: may not link side"),
])
def test_each_departure_is_named(tmp_path, file, addition, complaint):
    write_tree(tmp_path, {file: SOUND_TREE.get(file, "") + addition})
    assert check(tmp_path) == (1, complaint + "\n")


def test_a_cycle_cannot_be_allowed(tmp_path):
    write_tree(tmp_path, {TABLE: SOUND_TREE[TABLE].replace("nothing", "`top`"),
                          "src/low/low.h": '#include "top/top.h"'})
    assert check(tmp_path) == (1, f"{TABLE}: low may include top, which is in no row above it\n")


def test_an_edge_that_nothing_uses_must_leave_the_table(tmp_path):
    write_tree(tmp_path, {"src/side/open.h": ""})
    assert check(tmp_path) == (1, f"{TABLE}: side may include low, but does not\n")


def write_tree(root, changes):
    for name, text in {**SOUND_TREE, **changes}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
