#!/usr/bin/env python3
"""Compares each route's cost with what a Tomcat measures itself, under the OpenTelemetry agent.

A second jvmtap watches the same JVM with its relay on and gets no spans. The difference in their CPU is what relaying the
spans and charging the routes cost together.
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from harness import ROOT, TOOLS, Process, build_jvmtap, fetch, free_port, jdk, otlp_sink, series, wait_until

TOMCAT = TOOLS / "lib/tomcat/usr/share/tomcat10"
COUNTERS = ("jvm_route_requests_total", "jvm_route_allocated_bytes_total", "jvm_route_cpu_seconds_total")
REQUESTS, BYTES, CPU = range(3)
# Shares are those of the second minute under load.
SETTLE_SECONDS = 60
MEASURE_SECONDS = 60
REQUESTS_A_SECOND = 200

Totals = dict[str, list[float | None]]


@dataclass(frozen=True)
class Case:
    threads: str = "50"
    variables: dict[str, str] = field(default_factory=dict)


CASES = {
    "all traced": Case(),
    "200 threads": Case("200"),
    "10 threads": Case("10"),
    "late batches": Case(variables={"OTEL_BSP_SCHEDULE_DELAY": "20000", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "9000"}),
    "a tenth traced": Case(variables={"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.1"}),
    "virtual threads": Case("virtual"),
}


def ask_truth(server: Process) -> Totals:
    lines = server.output().count("\n{")
    assert server.child.stdin
    server.child.stdin.write(b"truth\n")
    server.child.stdin.flush()
    wait_until("the truth", lambda: server.output().count("\n{") > lines)
    return dict(json.loads(re.findall(r"^\{.*", server.output(), re.MULTILINE)[-1]))


def by_route(scrape: str, name: str) -> dict[str, float]:
    found = ((re.match(rf'{name}\{{.*route="([^"]*)"', key), value) for key, value in series(scrape).items())
    return {match[1]: value for match, value in found if match}


def ask_jvmtap(port: int) -> Totals:
    scrape = fetch(port)
    counters = [by_route(scrape, name) for name in COUNTERS]
    return {route: [counter.get(route) for counter in counters] for route in counters[REQUESTS]}


def per_request(before: Totals, after: Totals, figure: int) -> dict[str, float]:
    """Leaves out the routes whose figure was absent at either end."""
    costs = {}
    for route in before.keys() & after.keys():
        first, last, fewer, more = (totals[route][at] for at in (figure, REQUESTS) for totals in (before, after))
        if first is not None and last is not None and fewer is not None and more and more > fewer:
            costs[route] = (last - first) / (more - fewer)
    return costs


def worst_share_error(truth: tuple[Totals, Totals], found: tuple[Totals, Totals], figure: int) -> str:
    """jvmtap's figures lag, so both sides' costs a request are weighted by the same requests."""
    right, shown = per_request(*truth, figure), per_request(*found, figure)
    requests = {route: (truth[1][route][REQUESTS] or 0) - (truth[0][route][REQUESTS] or 0) for route in right}
    total = sum(right[route] * requests[route] for route in right)
    if total == 0 or not shown:
        return f"{len(shown)} shown"
    # A withheld route counts at its true cost.
    shown_total = sum(shown.get(route, right[route]) * requests[route] for route in right)
    errors = (requests[route] * abs(shown[route] / shown_total - right[route] / total) for route in shown)
    return f"{100 * max(errors):.1f} ({len(shown)} shown)"


def start_jvmtap(binary: Path, sink: int, folder: Path) -> tuple[Process, int, int]:
    port, relay = free_port(), free_port()
    command = [binary, "--match", folder, "--listen", f"127.0.0.1:{port}", "--relay-http", f"127.0.0.1:{relay}"]
    variables = {"JAVA_HOME": str(jdk(21)), "OTEL_TRACES_EXPORTER": "none", "OTEL_METRICS_EXPORTER": "none"}
    tap = Process([*command, "--otlp-endpoint", f"http://127.0.0.1:{sink}"], folder / f"{port}.log", variables)
    return tap, port, relay


def start_tomcat(case: Case, relay: int, folder: Path) -> Process:
    class_path = f"{folder}:{TOMCAT}/bin/*:{TOMCAT}/lib/*"
    source = ROOT / "tests/servers/Storefront.java"
    subprocess.run([jdk(21) / "bin/javac", "-cp", class_path, "-d", folder, source], check=True)
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{relay}", "OTEL_BSP_MAX_QUEUE_SIZE": "20000"}
    variables |= {"OTEL_METRICS_EXPORTER": "none", "OTEL_LOGS_EXPORTER": "none", **case.variables}
    java = [jdk(21) / "bin/java", "-Xmx512m", f"-javaagent:{TOOLS}/lib/opentelemetry-javaagent.jar", "-cp", class_path]
    return Process([*java, "Storefront", case.threads, REQUESTS_A_SECOND], folder / "tomcat.log", variables)


def measure(name: str, binary: Path, sink: int) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (tap, port, relay), (idle, _, _) = (start_jvmtap(binary, sink, folder) for _ in range(2))
        server = start_tomcat(CASES[name], relay, folder)
        for process in (server, tap, idle):
            stack.callback(process.end)
        wait_until("Tomcat", lambda: "ready\n" in server.output())
        time.sleep(SETTLE_SECONDS)
        wait_until("the first costs", lambda: "unattributed" in by_route(fetch(port), COUNTERS[BYTES]))
        truth, found, cpu = ask_truth(server), ask_jvmtap(port), tap.cpu() - idle.cpu()
        time.sleep(MEASURE_SECONDS)
        added = (tap.cpu() - idle.cpu() - cpu) / MEASURE_SECONDS
        truths, founds = (truth, ask_truth(server)), (found, ask_jvmtap(port))
        errors = " | ".join(worst_share_error(truths, founds, figure) for figure in (BYTES, CPU))
        right, shown = per_request(*truths, BYTES), per_request(*founds, BYTES)
        sizes = (f"{shown[route] / 1024:.0f}" if route in shown else "withheld" for route in truth)
        pairs = " | ".join(f"{size} / {right[route] / 1024:.0f}" for size, route in zip(sizes, truth, strict=True))
        print(f"| {name} | {errors} | {added:.2%} | {pairs} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CASES, action="append", help="run this case, and may be repeated")
    parser.add_argument("--jvmtap", type=Path, help="a binary to use, in place of building one")
    arguments = parser.parse_args()
    binary = arguments.jvmtap or build_jvmtap()
    print("| case | worst share of allocation, points off | of CPU | own CPU added | KiB a request, found / true |")
    with otlp_sink() as sink:
        for name in arguments.only or CASES:
            measure(name, binary.resolve(), sink)


if __name__ == "__main__":
    main()
