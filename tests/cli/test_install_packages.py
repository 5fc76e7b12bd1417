"""scripts/install-packages, on a search path that holds only mocks of the package tools."""

import pathlib
import shutil
import subprocess
import tempfile

import pytest

SCRIPT = pathlib.Path(__file__).parents[2] / "scripts" / "install-packages"
ALL_INSTALLED = {"dpkg-query": "printf 'installed '"}
UCX_REMOVED = {"dpkg-query": """
    case "$*" in *ucx-utils) printf 'config-files ';; *) printf 'installed ';; esac"""}


@pytest.fixture
def install(verbena):
    def run(mocks, *groups):
        with tempfile.TemporaryDirectory(dir=verbena.root) as folder:
            tools = pathlib.Path(folder)
            tools.chmod(0o755)
            for name, body in mocks.items():
                (tools / name).write_text(f"#!/bin/sh\n{body}\n")
                (tools / name).chmod(0o755)
            command = verbena.as_user("env", f"PATH={tools}", shutil.which("bash"),
                                      verbena.bring(SCRIPT), *groups)
            return subprocess.run(command, capture_output=True, text=True)

    return run


def test_nothing_is_said_when_nothing_is_missing(install):
    result = install(ALL_INSTALLED, "build", "test")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_only_what_is_missing_is_installed_after_saying_so(install):
    result = install({**UCX_REMOVED, "sudo": 'echo "sudo $*"'}, "build", "bench")
    lines = result.stdout.splitlines()
    assert (result.returncode, lines[0]) == (0, "These packages are missing: ucx-utils")
    assert "apt-get install" in lines[-1]
    assert lines[-1].endswith("* ucx-utils")


@pytest.mark.parametrize("sudo", [{}, {"sudo": "exit 1"}])
def test_a_user_who_cannot_install_is_given_the_command(install, sudo):
    result = install({**UCX_REMOVED, **sudo}, "bench")
    assert result.returncode == 1
    assert result.stderr.endswith("apt-get install --no-install-recommends ucx-utils\n")


def test_an_unknown_group_is_refused(install):
    result = install(ALL_INSTALLED, "biuld")
    assert result.returncode == 2
    assert "build" in result.stderr
