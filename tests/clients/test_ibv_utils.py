"""The programs of Debian's ibverbs-utils, unmodified."""

import pathlib
import re

import pytest

from scripts.client_server import run_alone, run_pair

ITERATIONS = 1000  # Their default.
XRC_DOMAIN_FILE = pathlib.Path("/tmp/xrc_domain")  # ibv_xsrq_pingpong leaves it behind.


def test_ibv_devices_lists_the_device(verbena):
    output = run_alone([*verbena.launcher(), "ibv_devices"])
    assert re.search(r"verbena0\s+(?!0{16})[0-9a-f]{16}\n", output.stdout)
    assert output.stderr == ""


def test_ibv_devinfo_shows_an_active_roce_port(verbena):
    output = run_alone([*verbena.launcher(), "ibv_devinfo", "-v"])
    assert re.search(r"hca_id:\s+verbena0\n", output.stdout)
    assert re.search(r"state:\s+PORT_ACTIVE", output.stdout)
    assert re.search(r"GID\[ +0\]:\s+fe80:.*, RoCE v2", output.stdout)
    assert re.search(r"GID\[ +1\]:\s+::ffff:\d+\.\d+\.\d+\.\d+, RoCE v2", output.stdout)
    assert output.stderr == ""


@pytest.fixture
def no_xrc_leftovers():
    existed = XRC_DOMAIN_FILE.exists()
    yield
    if not existed:
        XRC_DOMAIN_FILE.unlink(missing_ok=True)


def check_pingpong(launcher, command):
    for output in run_pair([*launcher, *command.split()]):
        assert output.stderr == ""
        assert "invalid data" not in output.stdout  # What -c prints; it still exits with 0.
        finished = "success" if "xsrq" in command else f"{ITERATIONS} iters in"
        assert finished in output.stdout


@pytest.mark.usefixtures("no_xrc_leftovers")
@pytest.mark.parametrize("command", [
    "ibv_rc_pingpong -c",
    "ibv_rc_pingpong -c -e",
    "ibv_rc_pingpong -c -N",
    "ibv_rc_pingpong -c -o",
    "ibv_rc_pingpong -c -t",
    "ibv_rc_pingpong -c -j",
    "ibv_uc_pingpong -c",
    "ibv_ud_pingpong -c",
    "ibv_srq_pingpong -c",
    "ibv_xsrq_pingpong",
])
def test_pingpong_on_roce(verbena, command):
    check_pingpong(verbena.launcher(), f"{command} -g 1")


@pytest.mark.parametrize("program", ["ibv_rc_pingpong", "ibv_uc_pingpong", "ibv_ud_pingpong"])
def test_pingpong_by_lid(verbena, program):
    check_pingpong(verbena.launcher("--link-layer", "infiniband"), f"{program} -c")


def test_clients_run_unprivileged_and_cannot_lock_memory(verbena):
    user, locked = run_alone([*verbena.launcher(), "sh", "-c", "id -u; ulimit -l"]).stdout.split()
    assert int(user) != 0
    assert int(locked) <= 64
