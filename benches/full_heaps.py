#!/usr/bin/env python3
"""Holds JVMs at a full heap while jvmtap polls them, and counts those that are damaged."""

import argparse
import itertools
import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness import Process, answers, build_jvmtap, compile_java, fetch, free_port, jdk, wait_until

KINDS = [
    (feature, [f"-XX:+Use{collector}GC", *counters])
    for collector, counters in itertools.product(("Serial", "G1", "Parallel"), ([], ["-XX:+PerfDisableSharedMem"]))
    for feature in (8, 11, 17, 21, 25)
]
# How long JMX gets to come back. It may be waiting out a failure.
RETURN_SECONDS = 60


def tell(jvms: list[Process], answer: str) -> None:
    """Sends each JVM a line, and waits until each has answered or ended."""
    for jvm in jvms:
        if jvm.child.stdin and jvm.child.poll() is None:
            jvm.child.stdin.write(b"\n")
            jvm.child.stdin.flush()
    words = answer.split("|")
    wait_until(answer, lambda: all(jvm.child.poll() is not None or has_said(jvm, words) for jvm in jvms))


def has_said(jvm: Process, words: list[str]) -> bool:
    return any(word in jvm.output() for word in words)


def jvms_with_jmx(port: int) -> int:
    return fetch(port).count('source="jmx"} 1') if answers(port) else 0


def run_round(
    kinds: list[tuple[int, list[str]]], jvmtap: Path, classes: Path, seconds: int, interval: str
) -> Counter[str]:
    folder, port = Path(tempfile.mkdtemp(dir=classes)), free_port()
    jvms: list[Process] = []
    tap: Process | None = None
    try:
        for place, (feature, flags) in enumerate(kinds):
            java = [jdk(feature) / "bin/java", "-Xms32m", "-Xmx32m", "-XX:TieredStopAtLevel=1", *flags]
            jvms.append(Process([*java, "-cp", classes, "FullHeap", seconds], folder / f"jvm{place}"))
        wait_until("the JVMs", lambda: all("ready" in jvm.output() for jvm in jvms))
        settings = [f"--jmx-interval={interval}", "--overhead-budget=100%", "--attach-delay=0s", f"--listen={port}"]
        pids = ",".join(str(jvm.pid) for jvm in jvms)
        tap = Process([jvmtap, "--pid", pids, *settings], folder / "jvmtap", {"JAVA_HOME": str(jdk(21))})
        wait_until("JMX", lambda: jvms_with_jmx(port) == len(jvms))

        tell(jvms, "freed")
        try:
            wait_until("JMX to return", lambda: jvms_with_jmx(port) == len(jvms), RETURN_SECONDS)
        except TimeoutError:
            print(tap.output(), file=sys.stderr)
        counts = Counter({"JMX returned": jvms_with_jmx(port)})
        tell(jvms, "whole|damaged")
        for kind, jvm in zip(kinds, jvms, strict=True):
            counts["whole" if "whole" in jvm.output() else "damaged"] += 1
            if jvm.output().split() != ["ready", "freed", "whole"]:
                counts["printed something"] += 1
                print(kind, jvm.output(), file=sys.stderr)
        return counts
    finally:
        for process in [tap, *jvms]:
            if process:
                process.end()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jvms", type=int, default=100)
    parser.add_argument("--at-once", type=int, default=10)
    parser.add_argument("--seconds", type=int, default=20, help="how long each heap stays full")
    parser.add_argument("--jmx-interval", default="1s", help="a shorter one has more heaps fill during a poll")
    parser.add_argument("--jvmtap", type=Path, help="a binary to use, in place of building one")
    arguments = parser.parse_args()

    jvmtap = (arguments.jvmtap or build_jvmtap()).resolve()
    kinds = list(itertools.islice(itertools.cycle(KINDS), arguments.jvms))
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory(prefix="jvmtap-full-heaps-") as folder:
        compile_java("FullHeap", Path(folder))
        for first in range(0, len(kinds), arguments.at_once):
            batch = kinds[first : first + arguments.at_once]
            counts += run_round(batch, jvmtap, Path(folder), arguments.seconds, arguments.jmx_interval)
    outcomes = ("whole", "damaged", "printed something", "JMX returned")
    print(f"Of {len(kinds)} JVMs:", ", ".join(f"{outcome} {counts[outcome]}" for outcome in outcomes))
    sys.exit(counts["whole"] < len(kinds) or counts["JMX returned"] < len(kinds))


if __name__ == "__main__":
    main()
