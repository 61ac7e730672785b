"""What reading a Kafka broker's MBeans costs: jvmtap, beside jmx_exporter as an agent and as a remote reader.

Each tool has a broker of its own, and a bare one runs at the same time. Needs scripts/install-benchmark-tools.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from harness import ROOT, TOOLS, Process, answers, build_jvmtap, fetch, free_port, jdk, wait_until

BARE, AGENT, REMOTE, JVMTAP = "none (the broker itself)", "jmx_exporter, agent", "jmx_exporter, remote", "jvmtap"
# Every tool gives figures that are at most this old.
INTERVAL_SECONDS = 15
JAVA = jdk(21) / "bin/java"
KAFKA = f"{TOOLS}/lib/kafka/*"


@dataclass
class Cell:
    """One broker, and the tool that reads it."""

    tool: str
    port: int
    broker: Process
    reader: Process | None = None
    latencies: list[float] = field(default_factory=list)
    series: int = 0

    def scrape(self) -> None:
        if self.tool != BARE:
            started = time.monotonic()
            text = fetch(self.port)
            self.latencies.append(time.monotonic() - started)
            self.series = sum(line.startswith("kafka_") for line in text.splitlines())

    def clocks(self) -> tuple[float, float]:
        return self.broker.cpu(), self.reader.cpu() if self.reader else 0


def start(tool: str, partitions: int, rules: Path, jvmtap: Path, folder: Path, cleanup: ExitStack) -> Cell:
    home, port, jmx_port = Path(tempfile.mkdtemp(dir=folder)), free_port(), free_port()
    remote = [f"port={jmx_port}", f"rmi.port={jmx_port}", "host=127.0.0.1", "ssl=false", "authenticate=false"]
    flags = {
        AGENT: [f"-javaagent:{TOOLS}/lib/jmx-exporter.jar=127.0.0.1:{port}:{rules}"],
        REMOTE: ["-Djava.rmi.server.hostname=127.0.0.1", *(f"-Dcom.sun.management.jmxremote.{key}" for key in remote)],
    }
    java = [JAVA, "-Xms1g", "-Xmx1g", *flags.get(tool, []), "-cp", f"{folder}:{KAFKA}"]
    cell = Cell(tool, port, Process([*java, "Broker", free_port(), free_port(), partitions], home / "broker"))
    cleanup.callback(cell.broker.child.kill)
    wait_until("the broker", lambda: "ready\n" in cell.broker.output())
    if tool == REMOTE:
        (home / "rules.yaml").write_text(f"{rules.read_text()}\nhostPort: 127.0.0.1:{jmx_port}\n")
        standalone = [JAVA, "-jar", TOOLS / "lib/jmx-exporter-standalone.jar", f"127.0.0.1:{port}", "rules.yaml"]
        cell.reader = Process(standalone, home / "reader")
    if tool == JVMTAP:
        command = [jvmtap, "--pid", cell.broker.pid, "--listen", port, "--mbean-rules", rules]
        cell.reader = Process(command, home / "reader", {"JAVA_HOME": str(jdk(21))})
    if cell.reader:
        cleanup.callback(cell.reader.end)
        wait_until(tool, lambda: answers(port) and "\nkafka_" in fetch(port))
    return cell


def scrape_for(rounds: int, cells: list[Cell]) -> None:
    """Scrapes the tools in turn, spread over each interval."""
    began = time.monotonic()
    for turn in range(rounds * len(cells)):
        cells[turn % len(cells)].scrape()
        time.sleep(max(0, began + (turn + 1) * INTERVAL_SECONDS / len(cells) - time.monotonic()))


def measure(partitions: int, rounds: int, rules: Path, jvmtap: Path, folder: Path) -> None:
    with ExitStack() as cleanup, ThreadPoolExecutor() as pool:
        tools = [BARE, AGENT, REMOTE, JVMTAP]
        cells = list(pool.map(lambda tool: start(tool, partitions, rules, jvmtap, folder, cleanup), tools))
        scrape_for(rounds, cells)
        began, before = time.monotonic(), [cell.clocks() for cell in cells]
        scrape_for(rounds, cells)
        per_interval = 1000 * INTERVAL_SECONDS / (time.monotonic() - began)
        used = [
            [(now - then) * per_interval for now, then in zip(cell.clocks(), clocks, strict=True)]
            for cell, clocks in zip(cells, before, strict=True)
        ]
        for cell, (in_broker, own) in zip(cells, used, strict=True):
            if cell.tool == BARE:
                print(f"| {partitions} | {cell.tool} | | ({in_broker:.0f}) | | |", flush=True)
                continue
            process = f"{own:.0f} ms, {cell.reader.resident_megabytes():.0f} MB" if cell.reader else ""
            latency = 1000 * statistics.median(cell.latencies[rounds:])
            added = in_broker - used[0][0]
            print(
                f"| {partitions} | {cell.tool} | {cell.series} | {added:.0f} | {latency:.0f} | {process} |", flush=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--partitions", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--rounds", type=int, default=6, help="scrapes of warm-up, and as many that are measured")
    parser.add_argument("--rules", type=Path, default=ROOT / "tests/mbean-rules/kafka.yaml")
    parser.add_argument("--jvmtap", type=Path, help="a binary to use, in place of a release build")
    options = parser.parse_args()
    jvmtap = options.jvmtap or build_jvmtap()
    print("| partitions | tool | series | CPU added to the broker, ms every 15 s | median scrape, ms | own process |")
    print("|--:|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        javac = [jdk(21) / "bin/javac", "-proc:none", "-cp", KAFKA, "-d", folder, ROOT / "tests/servers/Broker.java"]
        subprocess.run([str(word) for word in javac], check=True)
        for partitions in options.partitions:
            measure(partitions, options.rounds, options.rules.resolve(), jvmtap, Path(folder))


if __name__ == "__main__":
    main()
