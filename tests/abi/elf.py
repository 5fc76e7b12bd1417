"""What binutils can tell about a shared library."""

import subprocess


def _rows(*command):
    return [line.split() for line in subprocess.check_output(command, text=True).splitlines()]


def _definitions(library):
    return _rows("nm", "--dynamic", "--defined-only", library)


def exports(library):
    """Each exported symbol, as name, name@version or name@@default_version."""
    return {name for _, kind, name in _definitions(library) if kind != "A"}


def versions(library):
    return {name for _, kind, name in _definitions(library) if kind == "A"}


def dynamic_entries(library, tag):
    return [row[1] for row in _rows("objdump", "--private-headers", library) if row[:1] == [tag]]
