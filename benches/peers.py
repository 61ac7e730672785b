#!/usr/bin/env python3
"""Measures what jvmtap and its peers cost a JVM, on the same workloads in one run, and prints Markdown tables."""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import build_jvmtap, compile_java, otlp_sink, wait_until
from peer_cells import (
    AS_FRESH,
    ATTACH,
    BARE,
    BARE_AGAIN,
    BASELINE,
    BASELINE_PASSIVE,
    JMX_ALL,
    JMX_JVM,
    OTEL,
    PASSIVE,
    REQUESTED,
    SPANS,
    Cell,
    Reading,
    Setup,
    Workload,
)

SCRAPE_INTERVAL = 15
# Stays under Linux's default limit of 32,768 process ids.
THREADS_AT_ONCE = 26_500
COMPARED = [BARE, BARE_AGAIN, PASSIVE, ATTACH, JMX_JVM, JMX_ALL, OTEL]
BASELINES = [BASELINE_PASSIVE, BASELINE]

# A row is measured at one time, beside a bare JVM of its own: the machine drifts from one batch to the next.
PLAN = [
    (Workload("100 threads", 100, 10), [*COMPARED, AS_FRESH]),
    (Workload("1,600 threads", 1600, 160), [*COMPARED, SPANS, AS_FRESH]),
    (Workload("6,400 threads", 6400, 640), [BARE, PASSIVE, ATTACH, JMX_JVM]),
    (Workload("6,400 threads", 6400, 640), [BARE, BARE_AGAIN, JMX_ALL, OTEL]),
    (Workload("1,600, all active", 1600, 1600), [BARE, ATTACH, JMX_JVM]),
    (Workload("100, 2 starts/s", 100, 10, starts=2), [BARE, ATTACH, JMX_JVM]),
    (Workload("1,600 on JDK 8", 1600, 160, feature=8), COMPARED),
    (Workload("2 GCs/s, no counters", 100, 10, collections=2), COMPARED),
    (Workload("Tomcat", 50, 0, tomcat=True), COMPARED),
    (Workload("6,400 on JDK 8, all active", 6400, 6400, feature=8), [BARE, ATTACH]),
    (Workload("640 threads", 640, 64), [PASSIVE, ATTACH]),
    (Workload("3 JVMs", 30, 3, jvms=3), [PASSIVE, ATTACH]),
    (Workload("30 JVMs", 30, 3, jvms=30), [PASSIVE, ATTACH]),
]


def batches(rows: list[list[Cell]]) -> list[list[Cell]]:
    def threads(cell: Cell) -> int:
        return (cell.workload.threads + 30) * cell.workload.jvms

    packed: list[list[Cell]] = []
    for row in rows:
        room = next((batch for batch in packed if sum(map(threads, batch + row)) <= THREADS_AT_ONCE), None)
        if room is None:
            packed.append(list(row))
        else:
            room.extend(row)
    return packed


def in_turn(cells: list[Cell], action: Callable[[Cell], None]) -> None:
    """Spreads the cells over one scrape interval, so that none waits for another."""
    started = time.monotonic()
    for place, cell in enumerate(cells, 1):
        action(cell)
        time.sleep(max(0, started + SCRAPE_INTERVAL * place / len(cells) - time.monotonic()))


def measure(cells: list[Cell], setup: Setup, warm_up: int, seconds: int) -> None:
    def scrape_and_read(cell: Cell) -> None:
        cell.scrape()
        cell.read()

    try:
        for cell in cells:
            cell.start_target(setup)
        for cell in cells:
            cell.start_jvmtap(setup)
        for cell in cells:
            wait_until(f"{cell.tool} on {cell.workload.name}", cell.is_ready)
        for length in (warm_up, seconds):
            for cell in cells:
                cell.latencies.clear()
            for _ in range(length // SCRAPE_INTERVAL - 1):
                in_turn(cells, Cell.scrape)
            in_turn(cells, scrape_and_read)
    finally:
        for cell in cells:
            cell.end()


def rate(cell: Cell, figure: Callable[[Reading], float]) -> float:
    first, last = cell.readings
    return (figure(last) - figure(first)) / (last.at - first.at)


def table(title: str, cells: list[Cell], tools: list[str], entry: Callable[[Cell], str | None]) -> Iterator[str]:
    tools = [*tools, *(tool for tool in BASELINES if any(cell.tool == tool for cell in cells))]
    yield f"\n{title}\n\n| workload | {' | '.join(tools)} |\n|---|{'---|' * len(tools)}"
    for workload in dict.fromkeys(cell.workload for cell in cells):
        entries = {cell.tool: entry(cell) for cell in cells if cell.workload == workload and cell.tool in tools}
        if any(entries.values()):
            yield f"| {workload.name} | {' | '.join(entries.get(tool) or '' for tool in tools)} |"


def report(rows: list[list[Cell]]) -> Iterator[str]:
    cells = [cell for row in rows for cell in row]
    bare = {(cell.workload, cell.tool): row[0] for row in rows if row[0].tool == BARE for cell in row}
    compared = [cell for cell in cells if (cell.workload, cell.tool) in bare]

    def steady(cell: Cell) -> str:
        own, base = (rate(each, lambda reading: reading.added) for each in (cell, bare[cell.workload, cell.tool]))
        return f"{(own - base) * SCRAPE_INTERVAL * 1e3:.1f}"

    def once(cell: Cell) -> str:
        own, base = cell.readings[0], bare[cell.workload, cell.tool].readings[0]
        return f"{own.added - base.added:.1f} s, {own.target_megabytes - base.target_megabytes:.0f} MB"

    def safepoints(cell: Cell) -> str:
        taken = cell.readings[1].safepoints - cell.readings[0].safepoints
        return f"{sum(taken[name] for name in REQUESTED)} of {taken.total()}"

    def latency(cell: Cell) -> str:
        return f"{statistics.median(cell.latencies) * 1e3:.1f}"

    def own_cost(cell: Cell) -> str:
        return f"{rate(cell, lambda reading: reading.own_cpu):.2%}, {cell.readings[1].own_megabytes:.0f} MB"

    def reported(cell: Cell) -> str:
        return f"{rate(cell, lambda reading: reading.reported) * SCRAPE_INTERVAL * 1e3:.1f}"

    yield from table("CPU added to the JVM, in ms every 15 s", compared, [*COMPARED[1:], SPANS, AS_FRESH], steady)
    yield from table("The same, as jvmtap reports it", compared, [ATTACH, SPANS, AS_FRESH], reported)
    yield from table("CPU and memory added by the end of the warm-up", compared, COMPARED[3:], once)
    yield from table("Safepoints: requested, of all", compared, [BARE, *COMPARED[2:]], safepoints)
    yield from table("Median scrape latency, in ms", compared, COMPARED[2:], latency)
    yield from table("jvmtap's own CPU and resident memory", cells, [PASSIVE, ATTACH, SPANS], own_cost)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warm-up", type=int, default=75, help="seconds before measuring")
    parser.add_argument("--seconds", type=int, default=120, help="seconds to measure; a multiple of the JMX interval")
    parser.add_argument("--only", action="append", choices=sorted({workload.name for workload, _ in PLAN}))
    parser.add_argument("--jvmtap", type=Path, help="a binary to use, in place of building one")
    parser.add_argument("--baseline", type=Path, help="another build of jvmtap, to measure in the same run")
    arguments = parser.parse_args()
    if arguments.seconds % 60:
        parser.error("--seconds must be a multiple of 60, or the number of jvmtap's polls in it depends on chance")

    chosen = [(workload, tools) for workload, tools in PLAN if workload.name in (arguments.only or [workload.name])]
    baseline: Path | None = arguments.baseline and arguments.baseline.resolve()
    extra = BASELINES if baseline else []
    rows = [[Cell(workload, tool) for tool in [*tools, *extra]] for workload, tools in chosen]
    with tempfile.TemporaryDirectory(prefix="jvmtap-peers-") as folder, otlp_sink() as sink:
        setup = Setup((arguments.jvmtap or build_jvmtap()).resolve(), baseline, Path(folder), sink)
        compile_java("Workload", setup.folder)
        for batch in batches(rows):
            print(f"measuring {len(batch)} of {sum(map(len, rows))} set-ups", file=sys.stderr, flush=True)
            measure(batch, setup, arguments.warm_up, arguments.seconds)
    print("\n".join(report(rows)))


if __name__ == "__main__":
    main()
