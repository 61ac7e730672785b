"""Checks the forecast of `jvmtap advise`: watch at one heap size, restart at 0.75 and 2 times that, and compare.

The truth is the kernel's clocks of the collector's threads, read here. Needs scripts/install-benchmark-tools.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, TOOLS, Process, build_jvmtap, jdk, wait_until

GC_THREADS = re.compile(r"(Par)?GC Thread|VM Thread|G1 |[ZX](Worker|Dri|Dir|Stat|Unm|Unc)|RuntimeWorker|Shenandoah")
COLLECTORS = ["Serial", "Parallel", "G1", "Z"]
FACTORS = [0.75, 2.0]
# ZGC has no compressed references, and needs more heap for the same objects.
ZGC_HEAP_FACTOR = 1.4
LIBRARIES = (
    f"{TOOLS}/lib/h2.jar:{TOOLS}/lib/tomcat/usr/share/tomcat10/lib/*:{TOOLS}/lib/tomcat/usr/share/tomcat10/bin/*"
)


@dataclass(frozen=True)
class Workload:
    name: str
    feature: int
    heap_mebibytes: int
    command: str
    warm_up_seconds: int
    # Whether the model was made without any sight of it.
    held_out: bool


WORKLOADS = [
    Workload("cache", 25, 240, "Service 150 80 4 0 0", 6, held_out=False),
    Workload("sessions", 21, 200, "Service 150 40 0 20 30", 6, held_out=False),
    Workload("H2", 17, 200, "Database 200000 3000", 10, held_out=False),
    Workload(
        "javac", 21, 128, "Compiler 1 -d out --patch-module java.logging=java.logging @sources", 15, held_out=True
    ),
    Workload("Tomcat", 25, 200, "WebShop 15000 1000", 10, held_out=True),
]


@dataclass(frozen=True)
class Case:
    workload: Workload
    collector: str
    factor: float
    now: float
    # Expected, low and high. None where `advise` gave no number.
    forecast: tuple[float, float, float] | None
    remark: str
    truth: float | None

    def error(self) -> float:
        """A case with no number, or whose JVM failed, counts as the worst."""
        if self.forecast is None or self.truth is None:
            return float("inf")
        return abs(self.forecast[0] - self.truth) / self.truth

    def is_in_range(self) -> bool:
        if self.forecast is None or self.truth is None:
            return False
        _, low, high = self.forecast
        return low <= self.truth <= high <= 2.5 * low

    def row(self) -> str:
        forecast = "none" if self.forecast is None else "{:.4f} ({:.4f} to {:.4f})".format(*self.forecast)
        truth = "failed" if self.truth is None else f"{self.truth:.4f}"
        cells = [self.workload.name, self.collector, self.factor, f"{self.now:.4f}", forecast, truth]
        cells += [f"{self.error():.0%}", "yes" if self.is_in_range() else "NO", self.remark]
        return "| " + " | ".join(str(cell) for cell in cells) + " |"


def prepare(folder: Path) -> None:
    """Compiles the workloads, and unpacks the sources that javac is given."""
    sources = [ROOT / f"benches/java/{name}.java" for name in ("Pace", "Service", "Database", "Compiler", "WebShop")]
    subprocess.run(
        [jdk(17) / "bin/javac", "-Xlint:all,-path", "-Werror", "-cp", LIBRARIES, "-d", folder, *sources], check=True
    )
    with zipfile.ZipFile(jdk(21) / "lib/src.zip") as archive:
        names = [name for name in archive.namelist() if re.fullmatch(r"java\.logging/.+/\w+\.java", name)]
        archive.extractall(folder, names)
    (folder / "sources").write_text("\n".join(names))


@contextmanager
def running(workload: Workload, collector: str, mebibytes: int, folder: Path) -> Iterator[Process]:
    flags = [f"-XX:+Use{collector}GC", f"-Xms{mebibytes}m", f"-Xmx{mebibytes}m", "-XX:+ExitOnOutOfMemoryError"]
    java = [jdk(workload.feature) / "bin/java", *flags, "-cp", f"{folder}:{LIBRARIES}", *workload.command.split()]
    jvm = Process(java, folder / "output")
    try:
        wait_until("the workload", lambda: "ready\n" in jvm.output() or jvm.child.poll() is not None)
        time.sleep(workload.warm_up_seconds)
        yield jvm
    finally:
        jvm.end()


def gc_cores(jvm: Process, seconds: int) -> float | None:
    """None if the JVM has run out of memory."""
    try:
        before = jvm.cpu_of_threads(GC_THREADS)
        time.sleep(seconds)
        used = jvm.cpu_of_threads(GC_THREADS) - before
    except FileNotFoundError:
        return None
    return used / seconds if jvm.child.poll() is None else None


def cases(workload: Workload, collector: str, jvmtap: Path, seconds: int, folder: Path) -> Iterator[Case]:
    heap = round(workload.heap_mebibytes * (ZGC_HEAP_FACTOR if collector == "Z" else 1) / 8) * 8
    with running(workload, collector, heap, folder) as jvm:
        command = [str(jvmtap), "advise", str(jvm.pid), "--json", f"--duration={seconds}s"]
        command += [f"--heap={heap * factor:.0f}m" for factor in FACTORS]
        advice = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    for factor in FACTORS:
        size = round(heap * factor)
        estimate = next(estimate for estimate in advice["estimates"] if estimate["max_heap_bytes"] == size << 20)
        forecast = None if estimate["gc_cores"] is None else (estimate["gc_cores"], estimate["low"], estimate["high"])
        remark = advice["no_forecast"]["code"] if advice["no_forecast"] else estimate["fit"].removeprefix("fits")
        with running(workload, collector, size, folder) as jvm:
            truth = gc_cores(jvm, seconds)
        yield Case(workload, collector, factor, advice["measured"]["gc_cores"], forecast, remark, truth)


def summary_row(name: str, group: list[Case]) -> str:
    def unchanged_error(case: Case) -> float:
        return float("inf") if case.truth is None else abs(case.now - case.truth) / case.truth

    error = statistics.median(case.error() for case in group)
    unchanged = statistics.median(unchanged_error(case) for case in group)
    inside = sum(case.is_in_range() for case in group)
    return f"| {name} | {len(group)} | {error:.0%} | {inside} ({inside / len(group):.0%}) | {unchanged:.0%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=[workload.name for workload in WORKLOADS])
    parser.add_argument("--collectors", nargs="+", default=COLLECTORS)
    parser.add_argument("--seconds", type=int, default=16, help="how long each JVM is measured")
    parser.add_argument("--jvmtap", type=Path, help="a binary to use, in place of a release build")
    options = parser.parse_args()
    jvmtap = options.jvmtap or build_jvmtap()

    results = []
    print("| workload | collector | heap factor | GC cores before | forecast | truth | error | in range | remark |")
    print("|---|---|--:|--:|--:|--:|--:|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder))
        for workload in (workload for workload in WORKLOADS if workload.name in options.workloads):
            for collector in options.collectors:
                for case in cases(workload, collector, jvmtap, options.seconds, Path(folder)):
                    print(case.row(), flush=True)
                    results.append(case)

    groups = {
        "all": results,
        "held out": [case for case in results if case.workload.held_out],
        **{f"{factor} times the heap": [case for case in results if case.factor == factor] for factor in FACTORS},
        **{name: [case for case in results if case.collector == name] for name in options.collectors},
    }
    print('\n| cases | number | median error | truth in range | median error of "no change" |\n|---|--:|--:|--:|--:|')
    for name, group in groups.items():
        if group:
            print(summary_row(name, group))


if __name__ == "__main__":
    main()
