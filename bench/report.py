"""Samples become medians, ratios and verdicts: a table for people, and JSON for programs."""

import dataclasses
import json
import os
import platform
import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.rows import Row


@dataclasses.dataclass(frozen=True)
class Result:
    row: Row
    samples: Sequence[float]
    median: float | None  # None if the row could not be measured.
    ratio: float | None
    met: bool | None  # None if there is no target, or no figure to hold against it.


def summarise(rows: Sequence[Row], samples: Mapping[str, Sequence[float]]) -> list[Result]:
    medians = {name: statistics.median(values) for name, values in samples.items() if values}
    results = []
    for row in rows:
        median = medians.get(row.name)
        baseline = medians.get(row.beside) if row.beside else None
        ratio = median / baseline if median is not None and baseline else None
        judged = ratio if row.beside else median
        met = None
        if judged is not None and (row.at_least, row.at_most) != (None, None):
            met = ((row.at_least is None or judged >= row.at_least)
                   and (row.at_most is None or judged <= row.at_most))
        results.append(Result(row, samples[row.name], median, ratio, met))
    return results


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
            f"Linux {platform.release()}")


def figure(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def cells(result: Result) -> list[str]:
    row = result.row
    if result.median is None:
        return [row.name, "FAILED", "", "", "", "", row.measure.command]
    bounds = [f"{sign} {bound:g}{'x' if row.beside else ''}"
              for sign, bound in ((">=", row.at_least), ("<=", row.at_most)) if bound is not None]
    return [row.name,
            f"{figure(result.median)} {row.measure.unit}",
            f"{figure(min(result.samples))} to {figure(max(result.samples))}",
            "" if result.ratio is None else f"{result.ratio:.2f}x {row.beside}",
            ", ".join(bounds),
            {None: "", True: "met", False: "MISSED"}[result.met],
            row.measure.command]


def as_table(results: Sequence[Result]) -> str:
    lines = [["row", "median", "spread", "ratio", "target", "", "command"], *map(cells, results)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def as_json(results: Sequence[Result]) -> str:
    rows = [{"name": result.row.name, "command": result.row.measure.command,
             "unit": result.row.measure.unit, "samples": result.samples, "median": result.median,
             "beside": result.row.beside, "ratio": result.ratio, "at_least": result.row.at_least,
             "at_most": result.row.at_most, "met": result.met} for result in results]
    return json.dumps({"machine": describe_machine(), "rows": rows}, indent=2) + "\n"
