"""Which JVMs spend most CPU on GC."""

from grafana_foundation_sdk.builders import common, table, timeseries
from grafana_foundation_sdk.builders.dashboard import Dashboard, Row
from grafana_foundation_sdk.models.dashboard import DynamicConfigValue

from parts import (
    ANY_JVM,
    BYTES,
    CORES,
    COUNT,
    HIGH_SHARE,
    IDLE_CORES,
    SECONDS_PER_SECOND,
    SHARE,
    YES_OR_NO,
    any_of,
    figure,
    graph,
    listing,
    page,
    stacked,
)
from queries import IN_SCOPE, Jvms

# Other exporters share some metric names, but lack the last two labels.
JVMS = Jvms(f'{IN_SCOPE}, jvm=~"$jvm", pid!=""')
LATELY = JVMS.over("[5m]")
IDENTITY = ["service_name", "jvm", "namespace", "pod", "container", "instance", "pid"]
# A quarter of a heap can go if live data fills less than this part of it, and GC would take less than this many more cores.
ROOMY = 0.35
CHEAP_CORES = 0.01


def dashboard() -> Dashboard:
    board = page("jvmtap-fleet", "jvmtap / Fleet", "Which JVMs spend most CPU on garbage collection.")
    board.with_variable(any_of("jvm", "JVM", f"{ANY_JVM}{{{IN_SCOPE}}}", everything=".+"))
    for add in (totals, services, rankings, sizing, health):
        add(board)
    return board


def totals(board: Dashboard) -> None:
    kernel = JVMS.series(ANY_JVM, 'source="kernel"')
    gc_cores = f"sum({LATELY.gc_cores()})"
    for panel in (
        figure("JVMs", "JVMs that jvmtap watches now.", COUNT, f"count({kernel})"),
        figure("CPU", "CPU of all these JVMs in the last 5 minutes.", CORES, f"sum({LATELY.cores()})"),
        figure("GC CPU", "CPU that they spent on GC in the last 5 minutes.", CORES, gc_cores),
        figure(
            "GC share",
            "GC CPU over the CPU of the JVMs whose GC CPU is known, in the last 5 minutes.",
            SHARE,
            f"{gc_cores} / sum({LATELY.cores()} and {LATELY.gc_cores()})",
            warn_at=HIGH_SHARE,
        ),
        figure(
            f"JVMs above {HIGH_SHARE:.0%}",
            f"JVMs with a higher GC share in the last 5 minutes. Those under {IDLE_CORES} cores do not count.",
            COUNT,
            f"sum({LATELY.gc_share(IDLE_CORES)} > bool {HIGH_SHARE}) or vector(0)",
            warn_at=1,
        ),
        figure(
            "Warming up",
            "JVMs that have just started. Their GC share says little, and sets off no alert.",
            COUNT,
            f"sum({JVMS.series('jvm_warming_up')})",
        ),
    ):
        board.with_panel(panel)


def services(board: Dashboard) -> None:
    def total(query: str) -> str:
        return f"sum by (service_name) ({query})"

    gc_cores = total(LATELY.gc_cores())
    board.with_row(Row("Services"))
    every_service = listing(
        "Every service",
        "Sums over each service's JVMs, whatever their release. Rates are of the last 5 minutes.",
        ["service_name"],
        [
            ("GC CPU", CORES, gc_cores),
            ("GC share", SHARE, f"{gc_cores} / ({total(f'{LATELY.cores()} and {LATELY.gc_cores()}')} > 0)"),
            ("CPU", CORES, total(LATELY.cores())),
            ("Heap", BYTES, total(JVMS.max_heap())),
            ("JVMs", COUNT, f"count by (service_name) ({JVMS.series('process_cpu_seconds_total')})"),
        ],
    )
    board.with_panel(every_service.sort_by([highest_first("GC CPU")]).span(12))
    by_service = {"{{service_name}}": total(JVMS.gc_cores())}
    board.with_panel(stacked(graph("GC CPU by service", "Summed over each service's JVMs.", CORES, by_service)))


def rankings(board: Dashboard) -> None:
    board.with_row(Row("Cost of GC"))
    board.with_panel(top("GC CPU", "Where tuning would save most CPU.", CORES, JVMS.top(Jvms.gc_cores)))
    board.with_panel(
        top(
            "GC share",
            f"GC CPU over the JVM's CPU, while that is above {IDLE_CORES} cores.",
            SHARE,
            JVMS.top_gc_share(IDLE_CORES),
        )
    )
    every_jvm = listing(
        "Every JVM",
        "Rates are of the last 5 minutes. Headroom is the free part of the old generation after its last collection. "
        "Container memory, without file cache, and direct buffers are parts of their limits. A JVM's name opens its dashboard.",
        IDENTITY,
        [
            ("GC CPU", CORES, LATELY.gc_cores()),
            ("GC share", SHARE, LATELY.gc_share()),
            ("CPU", CORES, LATELY.cores()),
            ("Headroom", SHARE, LATELY.headroom_after_gc()),
            ("Paused", SHARE, LATELY.paused()),
            ("Throttled", SECONDS_PER_SECOND, LATELY.throttled()),
            ("Container memory", SHARE, JVMS.container_memory_share()),
            ("Direct buffers", SHARE, JVMS.direct_memory_share()),
            ("Stopped", YES_OR_NO, JVMS.series("jvm_stopped")),
        ],
    )
    board.with_panel(linked(every_jvm).sort_by([highest_first("GC CPU")]).height(10))
    board.with_panel(top("Time paused", "The part of the time spent in GC pauses.", SHARE, JVMS.top(Jvms.paused)))
    held_back = "Time held back by a CPU limit, added up over CPUs."
    board.with_panel(top("Throttling", held_back, SECONDS_PER_SECOND, JVMS.top(Jvms.throttled)))


def sizing(board: Dashboard) -> None:
    board.with_row(Row("Heap size"))
    now, heap = JVMS.forecast_baseline(), JVMS.max_heap()
    how = (
        "These are estimates, for JVMs under steady load. `jvmtap advise PID` gives the flags and the container limit."
    )
    saved = f"({now} - {JVMS.forecast('2')})"
    more = listing(
        "Where more memory would save most CPU",
        f"GC CPU with twice the heap, and the range in which it is likely to lie. {how}",
        IDENTITY,
        [
            ("CPU saved", CORES, saved),
            ("CPU saved for each GiB", CORES, f"{saved} / ({heap} / 2^30)"),
            ("Heap to add", BYTES, f"{heap} and {saved}"),
            ("GC CPU now", CORES, f"{now} and {saved}"),
            ("Then, from", CORES, JVMS.forecast("2", "low_")),
            ("Then, up to", CORES, JVMS.forecast("2", "high_")),
        ],
    )
    board.with_panel(linked(more).sort_by([highest_first("CPU saved")]))

    added = f"({JVMS.forecast('0.75')} - {now})"
    live = f"max_over_time(({JVMS.series('jvm_heap_live_bytes')})[1d:10s])"
    can_shrink = f"({added} < {CHEAP_CORES} and {live} / {heap} < {ROOMY})"
    less = listing(
        "Where memory could be given back",
        f"JVMs whose live data stayed under {ROOMY:.0%} of the heap for the last day, and whose GC would take under "
        f"{CHEAP_CORES} more cores with a quarter less heap. Look at it under peak load. {how}",
        IDENTITY,
        [
            ("Heap to give back", BYTES, f"{heap} / 4 and {can_shrink}"),
            ("Heap", BYTES, f"{heap} and {can_shrink}"),
            ("Most live data", BYTES, f"{live} and {can_shrink}"),
            ("GC CPU now", CORES, f"{now} and {can_shrink}"),
            ("Then, up to", CORES, f"{JVMS.forecast('0.75', 'high_')} and {can_shrink}"),
        ],
    )
    board.with_panel(linked(less).sort_by([highest_first("Heap to give back")]).no_value("none"))


def health(board: Dashboard) -> None:
    expected = "passive_mode|not_selected|read_memory_off|too_young|starting"
    problems = JVMS.series("jvmtap_source_problem_info", f'reason!~"{expected}"')
    board.with_row(Row("jvmtap"))
    sources = listing(
        "Source problems",
        "Sources that are down or limited, other than by choice. jvmtap's log and status page have the remedy.",
        [*IDENTITY, "reason"],
        [("Sources", COUNT, f"count without (source) ({problems})")],
    )
    board.with_panel(linked(sources).no_value("none"))


def top(title: str, description: str, unit: str, query: str) -> timeseries.Panel:
    description += " The ten JVMs that are highest over the whole time range."
    return graph(f"{title}, top 10", description, unit, {"{{jvm}} {{pod}} {{instance}} pid {{pid}}": query})


def highest_first(column: str) -> common.TableSortByFieldState:
    return common.TableSortByFieldState().display_name(column).desc(True)


def linked(panel: table.Panel) -> table.Panel:
    # Namespace and pod may be absent, and these three tell JVMs apart without them.
    target = "&".join(f"var-{label}=${{__data.fields.{label}:percentencode}}" for label in ("jvm", "instance", "pid"))
    url = f"/d/jvmtap-jvm?${{datasource:queryparam}}&{target}&${{__url_time_range}}"
    return panel.override_by_name("jvm", [DynamicConfigValue("links", [{"title": "Open this JVM", "url": url}])])
