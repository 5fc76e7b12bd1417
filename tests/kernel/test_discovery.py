"""A kernel device that cannot be used is left out, with the reason."""

import pathlib
import tempfile

import pytest

NODE = "uverbs9999"  # No machine has this one.
GOOD_FILES = {
    "infiniband_verbs/abi_version": "6",
    f"infiniband_verbs/{NODE}/ibdev": "rxe7",
    f"infiniband_verbs/{NODE}/abi_version": "2",
    f"infiniband_verbs/{NODE}/dev": "231:255",
    "infiniband/rxe7/node_type": "1: CA",
}


def list_devices(verbena, which, changes):
    """Run ibv_devices on a sysfs tree with one device. A change to None removes the file."""
    with tempfile.TemporaryDirectory() as root:
        pathlib.Path(root).chmod(0o755)
        for name, line in {**GOOD_FILES, **changes}.items():
            path = pathlib.Path(root, "class", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            if line is not None:
                path.write_text(f"{line}\n")
        return verbena.call("run", "--devices", which, "ibv_devices", SYSFS_PATH=root)


def adapter(modalias):
    return {f"infiniband_verbs/{NODE}/ibdev": "card0", f"infiniband_verbs/{NODE}/abi_version": "99",
            "infiniband/card0/device/modalias": modalias}


@pytest.mark.parametrize("changes, reason", [
    ({}, f'skipping "rxe7": /dev/infiniband/{NODE}: No such file'),
    ({"infiniband_verbs/abi_version": "5"}, "verbs ABI is version 5, but Verbena speaks 6"),
    ({"infiniband_verbs/abi_version": "six"}, '"six", which is no number'),
    ({f"infiniband_verbs/{NODE}/abi_version": "3"}, "ABI is version 3, but the rxe provider"),
    ({f"infiniband_verbs/{NODE}/ibdev": None}, f'skipping "{NODE}": cannot read'),
    ({f"infiniband_verbs/{NODE}/ibdev": "rxe" + "7" * 70}, "does not fit ibv_device"),
    (adapter("pci:v000015B3d0000101Bsv"), "none of Verbena's providers"),
    (adapter("pci:v"), "none of Verbena's providers"),
    (adapter("pci:v00001425d00006401sv"), "but the cxgb4 provider"),
    (adapter("pci:v000014E4d00001760sv"), "but the bnxt_re provider"),
])
def test_a_device_is_skipped_with_its_reason(verbena, changes, reason):
    listing = list_devices(verbena, "kernel", changes)
    assert listing.returncode == 0
    assert len(listing.stdout.splitlines()) == 2  # The heading.
    [line] = listing.stderr.splitlines()
    assert line.startswith("verbena: skipping ") and reason in line


@pytest.mark.parametrize("which, soft, kernel", [
    ("soft", True, False), ("kernel", False, True), ("all", True, True)])
def test_the_option_chooses_where_to_look(verbena, which, soft, kernel):
    listing = list_devices(verbena, which, {})
    assert ("verbena0" in listing.stdout) == soft
    assert ("rxe7" in listing.stderr) == kernel
