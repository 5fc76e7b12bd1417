"""The vendor stand-ins let a program load, and tell it that the device is not the vendor's."""

import ctypes
import errno
import subprocess

import pytest

import elf


def system_library(name):
    return subprocess.check_output(["cc", f"-print-file-name={name}"], text=True).strip()


def names(symbols):
    return {symbol.partition("@")[0] for symbol in symbols}


@pytest.mark.parametrize("name", ["libmlx5.so.1", "libefa.so.1"])
def test_a_stand_in_has_every_function_and_version_of_the_systems_library(verbena, name):
    ours, theirs = verbena.libraries / name, system_library(name)
    assert names(elf.exports(theirs)) - names(elf.exports(ours)) == set()
    assert elf.versions(theirs) - elf.versions(ours) == set()


@pytest.mark.parametrize("vendor, count", [("mlx5", 142), ("efa", 13), ("hns", 3)])
def test_a_stand_in_exports_the_vendors_functions_only(verbena, vendor, count):
    library = verbena.libraries / f"lib{vendor}.so.1"
    exports = elf.exports(library)
    assert len(exports) == count  # As in rdma-core 65.
    assert all(name.lstrip("_").startswith(f"{vendor}dv_") for name in exports)
    assert elf.dynamic_entries(library, "SONAME") == [library.name]


@pytest.mark.parametrize("vendor, name, result_type, failure", [
    ("mlx5", "mlx5dv_open_device", ctypes.c_void_p, None),
    ("mlx5", "mlx5dv_is_supported", ctypes.c_bool, False),
    ("mlx5", "mlx5dv_devx_get_event", ctypes.c_ssize_t, -1),
    ("efa", "efadv_query_device", ctypes.c_int, errno.EOPNOTSUPP),
    ("efa", "efadv_get_max_sq_depth", ctypes.c_int, -errno.EOPNOTSUPP),
    ("hns", "hnsdv_is_supported", ctypes.c_bool, False),
])
def test_a_call_fails_silently_as_unsupported(verbena, capfd, vendor, name, result_type, failure):
    function = ctypes.CDLL(str(verbena.libraries / f"lib{vendor}.so.1"), use_errno=True)[name]
    function.restype = result_type
    ctypes.set_errno(0)
    assert function(None, None, 0) == failure
    assert ctypes.get_errno() == errno.EOPNOTSUPP
    assert capfd.readouterr() == ("", "")
