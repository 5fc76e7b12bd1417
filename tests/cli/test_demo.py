import re
import uuid

import pytest


@pytest.mark.parametrize("link_layer, name", [("ethernet", "RoCE v2"),
                                              ("infiniband", "InfiniBand")])
def test_the_demo_checks_its_bytes_and_reports_its_speed(verbena, link_layer, name):
    result = verbena.call("demo", "--fabric", uuid.uuid4().hex, "--link-layer", link_layer)
    assert (result.returncode, result.stderr) == (0, "")

    first, second = re.search(rf"(\d+) and (\d+) .* verbena0 \({name}\)", result.stdout).groups()
    assert first != second
    figures = re.findall(r"^  (\w+) +\d+\.\d\d (\S+)", result.stdout, re.MULTILINE)
    assert figures == [("send", "us"), ("write", "GB/s"), ("read", "GB/s")]
    assert "Every byte arrived intact" in result.stdout
