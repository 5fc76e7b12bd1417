"""Random request sequences leave the same entries, doorbells, completions and memory."""

import platform
import re

import pytest

from scripts.models import Unavailable, ours
from tests.models.compare.adapters import CASES

SEEDS = [1, 2, 3]


@pytest.fixture(scope="module")
def is_sanitized(build_dir):
    cache = (build_dir / "CMakeCache.txt").read_text()
    return re.search(r"^VERBENA_SANITIZE:STRING=.", cache, re.MULTILINE) is not None


@pytest.fixture(scope="module")
def play(build_dir, is_sanitized):
    doorbells = "trapped" if platform.machine() == "x86_64" and not is_sanitized else "plain"

    def run(case, library, api, seed, words):
        if is_sanitized and seed != SEEDS[0]:
            pytest.skip("one seed is enough under a sanitizer")
        command = ["model-play", case.qp_type, api, str(seed), *words.split()]
        try:
            trace = case.model.run(build_dir, library, command, doorbells)
        except Unavailable as reason:
            pytest.skip(str(reason))
        for kind in ("send", "wc", "memory"):
            assert any(line.startswith(kind) for line in trace), f"the trace has no {kind} line"
        return trace

    return run


def assert_same(actual, expected):
    """pytest's own diff of two long lists takes minutes."""
    for number, (line, wanted) in enumerate(zip(actual, expected)):
        assert line == wanted, "after\n" + "\n".join(actual[max(0, number - 5):number])
    assert len(actual) == len(expected)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_ours_equals_the_stock_provider_but_for_the_listed_differences(
        play, build_dir, is_sanitized, case, seed):
    if is_sanitized:
        pytest.skip("the stock provider is not built for sanitizers")
    traces = {side: play(case, library, "list", seed, case.words)
              for side, library in (("stock", case.stock), ("ours", ours(build_dir)))}
    for difference in case.differences:
        before = traces[difference.side]
        traces[difference.side] = [re.sub(difference.pattern, difference.replace, line)
                                   for line in before]
        applied = traces[difference.side] != before
        assert applied, f"this no longer shows: {difference.reason}"
    assert_same(traces["ours"], traces["stock"])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("case", [case for case in CASES if case.batch_words is not None], ids=str)
def test_batches_equal_lists_and_those_given_up_leave_no_mark(play, build_dir, case, seed):
    words = f"{case.words} {case.batch_words}"
    assert_same(play(case, ours(build_dir), "batch", seed, words),
                play(case, ours(build_dir), "list", seed, words))
