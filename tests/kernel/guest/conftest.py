"""These tests run as root under scripts/kernel-vm, and change the guest's devices."""

import os
import pathlib

import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "full: left out of the short run")


@pytest.fixture(scope="session", autouse=True)
def in_the_guest():
    if not pathlib.Path("/run/job/main").exists():
        pytest.exit("these tests need the guest that `make test-kernel` boots", returncode=2)


@pytest.fixture(scope="session")
def ours(build_dir):
    """The start of a command line that runs a program on Verbena, with the kernel's devices."""
    return [str(build_dir / "bin" / "verbena"), "run", "--devices", "kernel", "--"]


@pytest.fixture(scope="session")
def on_rxe():
    """The environment in which a test program of ours uses rxe0."""
    return {**os.environ, "VERBENA_DEVICES": "kernel", "TEST_DEVICE": "rxe0"}
