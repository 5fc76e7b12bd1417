"""The benchmark driver's arithmetic and plumbing. No test here judges a speed."""

import json
import pathlib
import subprocess
import sys

import pytest

from bench import programs, report
from bench.rows import ROWS, Row
from scripts.client_server import ProgramFailed

ROOT = pathlib.Path(__file__).parents[2]
MEASURE = programs.limit("unused", "us")


def run_driver(build_dir, *arguments):
    command = [sys.executable, "-B", "-m", "bench", "--build-dir", build_dir, *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_a_target_is_held_against_the_ratio_of_medians_or_else_the_median():
    rows = [Row("base", MEASURE), Row("near", MEASURE, "base", at_most=2),
            Row("far", MEASURE, "base", at_least=1), Row("none", MEASURE, at_most=0)]
    samples = {"base": [9, 2, 1], "near": [4, 4, 90], "far": [1, 1, 90], "none": [0, 1, 1]}
    assert [(each.median, each.ratio, each.met) for each in report.summarise(rows, samples)] == [
        (2, None, None), (4, 2, True), (1, 0.5, False), (1, None, False)]


def test_a_failed_baseline_gives_no_verdict():
    rows = [Row("base", MEASURE), Row("ours", MEASURE, "base", at_most=2)]
    results = report.summarise(rows, {"base": [], "ours": [1]})
    assert [each.met for each in results] == [None, None]
    assert "FAILED" in report.as_table(results)


def test_each_row_is_compared_with_one_in_the_same_unit():
    units = {row.name: row.measure.unit for row in ROWS}
    assert len(units) == len(ROWS)
    assert all(units[row.beside] == row.measure.unit for row in ROWS if row.beside)


def test_a_column_is_read_from_the_last_row_of_numbers():
    output = " #bytes #iters peak mean rate\n 2 5 0.00 1 1\n 65536 5 0.00 1000.00\t 0.5\n--\n"
    assert programs.PERFTEST_BANDWIDTH.read(output) == pytest.approx(1.048576)
    with pytest.raises(ProgramFailed, match="no result"):
        programs.PERFTEST_BANDWIDTH.read("Couldn't connect to 127.0.0.1\n")


def test_an_unknown_row_is_refused_with_the_nearest(build_dir):
    result = run_driver(build_dir, "sned.lat")
    assert result.returncode == 2
    assert "the nearest is send.lat" in result.stderr


def test_chosen_rows_are_measured_with_their_baselines(build_dir, tmp_path):
    file = tmp_path / "samples.json"
    result = run_driver(build_dir, "--rounds", "1", "--json", file, "read.lat", "wr.lat", "ud.lat")
    assert result.returncode == 0, result.stderr
    rows = json.loads(file.read_text())["rows"]
    assert [row["name"] for row in rows] == ["send.lat", "read.lat", "post.lat", "wr.lat", "ud.lat"]
    assert all(row["samples"] == [row["median"]] and row["median"] > 0 for row in rows)
