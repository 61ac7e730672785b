"""One JVM: where its CPU goes, and why."""

from grafana_foundation_sdk.builders.common import TableSortByFieldState
from grafana_foundation_sdk.builders.dashboard import Dashboard, Row
from grafana_foundation_sdk.models.dashboard import VariableSort

from parts import (
    ANY_JVM,
    BYTES,
    BYTES_PER_SECOND,
    CORES,
    COUNT,
    HIGH_SHARE,
    PER_SECOND,
    SECONDS,
    SECONDS_PER_SECOND,
    SHARE,
    YES_OR_NO,
    figure,
    graph,
    listing,
    one_of,
    page,
    stacked,
)
from queries import IN_SCOPE, OLD_POOLS, Jvms

NAMED = f'{IN_SCOPE}, jvm="$jvm"'
JVM = Jvms(f'{NAMED}, instance="$instance", pid="$pid"')


def dashboard() -> Dashboard:
    board = page("jvmtap-jvm", "jvmtap / JVM", "Where one JVM's CPU goes, and what garbage collection costs it.")
    board.with_variable(one_of("jvm", "JVM", f"{ANY_JVM}{{{IN_SCOPE}}}"))
    board.with_variable(one_of("instance", "Instance", f"{ANY_JVM}{{{NAMED}}}"))
    # After a restart, the highest pid is most likely the live one.
    pids = one_of("pid", "Pid", f'{ANY_JVM}{{{NAMED}, instance="$instance"}}')
    board.with_variable(pids.sort(VariableSort.NUMERICAL_DESC))
    for add in (summary, cpu_and_heap, memory, pauses, routes, threads, jit_and_classes, health):
        add(board)
    return board


def summary(board: Dashboard) -> None:
    lately = JVM.over("[5m]")
    started = JVM.series("process_start_time_seconds")
    deadlocked = JVM.series("jvm_threads_deadlocked")
    for panel in (
        figure("GC share", "GC CPU over the JVM's CPU in the last 5 minutes.", SHARE, lately.gc_share(), HIGH_SHARE),
        figure("GC CPU", "CPU spent on GC in the last 5 minutes.", CORES, lately.gc_cores()),
        figure("Paused", "The part of the last 5 minutes spent in GC pauses.", SHARE, lately.paused()),
        figure("Uptime", "Time since the JVM started.", SECONDS, f"time() - {started}"),
        figure("Warming up", "While it is, its GC share sets off no alert.", YES_OR_NO, JVM.series("jvm_warming_up")),
        figure("Deadlocked threads", "Threads that wait for each other's locks.", COUNT, deadlocked, 1),
    ):
        board.with_panel(panel)


def cpu_and_heap(board: Dashboard) -> None:
    board.with_row(Row("CPU and heap"))
    heap = 'area="heap"'
    for panel in (
        graph(
            "GC share",
            "GC CPU over the JVM's CPU. It says little while the JVM is idle, or while the warm-up line is at 100%.",
            SHARE,
            {"GC share": JVM.gc_share(), "warming up": JVM.series("jvm_warming_up")},
        ),
        graph(
            "Heap headroom",
            "The free part of the old generation, or of a heap without generations. GC share climbs as the figure "
            "after collection nears zero. That figure is absent until the first such collection.",
            SHARE,
            {"after collection": JVM.headroom_after_gc(), "now": JVM.headroom_now()},
        ).max(1),
        stacked(
            graph(
                "CPU by component",
                "The JVM's CPU, split into GC, JIT compilers, the VM's other threads and the application.",
                CORES,
                {"{{component}}": JVM.rate("jvm_component_cpu_seconds_total")},
            )
        ),
        graph(
            "Memory",
            "The heap, non-heap memory, and the resident memory of the whole process. "
            "With some collectors, the heap's use needs the memory source or JMX.",
            BYTES,
            {
                "{{area}} used": JVM.series("jvm_memory_used_bytes"),
                "heap committed": JVM.series("jvm_memory_committed_bytes", heap),
                "heap maximum": JVM.series("jvm_memory_max_bytes", heap),
                "resident": JVM.series("process_resident_memory_bytes"),
            },
        ),
        graph(
            "CPU and its limit",
            "The JVM's CPU beside its cgroup's limit, if it has one. Bursts are throttled even with a mean below it.",
            CORES,
            {"used": JVM.cores(), "limit": JVM.series("jvm_cpu_limit_cores")},
        ),
        graph(
            "Throttling",
            "Time for which the CPU limit held the JVM's cgroup back. It is added up over CPUs, so it can pass 1.",
            SECONDS_PER_SECOND,
            {"throttled": JVM.throttled()},
        ),
    ):
        board.with_panel(panel)


def memory(board: Dashboard) -> None:
    board.with_row(Row("Memory and its limits"))
    for panel in (
        graph(
            "Live data",
            "What the last collections left in the heap. Lows that keep rising are a leak. Until the old generation "
            "has been collected, its garbage is included. GC spirals as live data nears the old generation's maximum.",
            BYTES,
            {
                "live": JVM.series("jvm_heap_live_bytes"),
                "{{pool}} maximum": JVM.series("jvm_memory_pool_max_bytes", OLD_POOLS),
            },
            width=8,
        ),
        graph(
            "Allocation rate",
            "Heap allocation by all threads. The faster it is, the more often the collector runs.",
            BYTES_PER_SECOND,
            {"allocated": JVM.rate("jvm_heap_allocated_bytes_total")},
            width=8,
        ),
        stacked(
            graph(
                "GC causes",
                "Young and full collections by cause; ZGC and Shenandoah have none. System.gc() is called by the "
                "application, or by the JVM when direct buffers are at their limit.",
                PER_SECOND,
                {"{{cause}}": JVM.rate("jvm_gc_causes_total")},
                width=8,
            )
        ),
        stacked(
            graph(
                "Resident memory",
                "Where the JVM's memory goes. Heap that was never touched is not resident, and the kernel can drop "
                "files. Native is the rest: the collector's tables, the compilers and malloc. Needs the memory source.",
                BYTES,
                {"{{part}}": JVM.series("jvm_resident_memory_bytes")},
                width=8,
            )
        ),
        graph(
            "Container memory",
            "The memory of the JVM's cgroup. The working set includes active file cache. The kernel kills a process "
            "when the unreclaimable part meets the limit.",
            BYTES,
            {
                "working set": JVM.series("jvm_container_memory_working_set_bytes"),
                "unreclaimable": JVM.series("jvm_container_memory_unreclaimable_bytes"),
                "limit": JVM.series("jvm_container_memory_limit_bytes"),
            },
            width=8,
        ),
        graph(
            "Direct buffers",
            "Their capacity, with those that await collection. A sawtooth is garbage; lows that keep rising are a "
            "leak. Needs the memory source or JMX.",
            BYTES,
            {"capacity": JVM.direct_buffers(), "limit": JVM.series("jvm_direct_memory_max_bytes")},
            width=8,
        ),
    ):
        board.with_panel(panel)


def pauses(board: Dashboard) -> None:
    board.with_row(Row("Pauses and safepoints"))
    buckets = f"sum by (le) ({JVM.rate('jvm_gc_pause_seconds_bucket')})"
    quantiles = {"median": 0.5, "99th percentile": 0.99, "longest": 1}
    safepoints = JVM.rate("jvm_safepoints_total")
    reaching = JVM.rate("jvm_safepoint_sync_seconds_total")
    for panel in (
        graph(
            "Pause length",
            "Estimated from the histogram's buckets; the longest is its bucket's upper bound, and at most 10 s.",
            SECONDS,
            {name: f"histogram_quantile({quantile}, {buckets})" for name, quantile in quantiles.items()},
        ),
        graph(
            "Time stopped",
            "The part of the time spent in each collector's pauses, and at safepoints of any kind. The process line is "
            "at 100% while a signal, a debugger or the cgroup freezer holds the JVM.",
            SHARE,
            {
                "{{gc}}": JVM.rate("jvm_gc_pause_seconds_sum"),
                "all safepoints": JVM.rate("jvm_safepoint_seconds_total"),
                "process stopped": JVM.series("jvm_stopped"),
            },
        ),
        graph(
            "Pauses and safepoints",
            "How often the JVM stops. Safepoints beyond the pauses are thread dumps, deoptimisation and the like.",
            PER_SECOND,
            {"{{gc}}": JVM.rate("jvm_gc_pause_seconds_count"), "all safepoints": safepoints},
        ),
        graph(
            "Time to safepoint",
            "The mean wait for the last thread to stop, which pause lengths leave out. Needs the JVM's counters.",
            SECONDS,
            {"mean": f"{reaching} / ({safepoints} > 0)"},
        ),
    ):
        board.with_panel(panel)


def routes(board: Dashboard) -> None:
    board.with_row(Row("Routes"))
    jvm = JVM.over("[5m]")
    requests, allocation = jvm.rate("jvm_route_requests_total"), jvm.route_rate("allocated_bytes")
    table = listing(
        "Cost by route",
        "Estimates over 5 minutes, for requests whose spans pass through jvmtap's relay. Work on other threads is "
        "unattributed. GC is charged by allocation, whatever survives. Where a cost is blank, "
        "jvmtap_route_withheld_info has the reason.",
        ["route"],
        [
            ("Requests", PER_SECOND, requests),
            ("Bytes a request", BYTES, f"{allocation} / ({requests} > 0)"),
            ("Allocation", BYTES_PER_SECOND, allocation),
            ("CPU", CORES, jvm.route_rate("cpu_seconds")),
            ("GC", CORES, jvm.route_rate("gc_cpu_seconds")),
        ],
    )
    board.with_panel(table.sort_by([TableSortByFieldState().display_name("Allocation").desc(True)]))


def threads(board: Dashboard) -> None:
    board.with_row(Row("Pools and threads"))
    for panel in (
        graph(
            "CPU by pool",
            "The ten busiest pools of the time range. A pool is the threads whose names differ only in numbers.",
            CORES,
            {"{{pool}}": JVM.top(lambda jvm: jvm.rate("jvm_thread_pool_cpu_seconds_total"))},
        ),
        graph(
            "Busiest threads",
            "The ten busiest threads of the time range.",
            CORES,
            {"{{thread}} #{{thread_id}}": JVM.top(lambda jvm: jvm.rate("jvm_thread_cpu_seconds_total"))},
        ),
        graph(
            "Allocation by pool",
            "The ten pools that allocate most, and so make the collector run. Needs the memory source or JMX.",
            BYTES_PER_SECOND,
            {"{{pool}}": JVM.top(lambda jvm: jvm.rate("jvm_thread_pool_allocated_bytes_total"))},
            width=8,
        ),
        graph(
            "Threads by pool",
            "Live threads of the ten largest pools.",
            COUNT,
            {"{{pool}}": f"topk(10, sum by (pool) ({JVM.series('jvm_thread_pool_threads')}))"},
            width=8,
        ),
        stacked(
            graph(
                "Threads by state",
                "Java threads. Needs the memory source or JMX.",
                COUNT,
                {"{{state}}": JVM.series("jvm_threads_state")},
                width=8,
            )
        ),
        graph(
            "Waiting threads",
            "Threads that wait in the middle of their work, by pool and first frame outside the JDK. Empty while none "
            "does. `jvmtap threads PID` has their stacks.",
            COUNT,
            {"{{pool}} in {{frame}}": f"topk(10, {JVM.series('jvm_threads_waiting')})"},
        ),
        graph(
            "Virtual threads",
            "From JDK 21. Pinned ones wait without leaving their carriers, and queued ones wait for a carrier.",
            COUNT,
            {
                "live": JVM.series("jvm_virtual_threads"),
                "pinned": JVM.series("jvm_virtual_threads_pinned"),
                "queued": JVM.series("jvm_virtual_threads_queued"),
            },
        ),
    ):
        # Some of these move only at a JMX poll, and a shorter step would draw them as a sawtooth.
        board.with_panel(panel.interval("30s"))


def jit_and_classes(board: Dashboard) -> None:
    board.with_row(Row("JIT and class loading"))
    for panel in (
        graph(
            "Compilations",
            "Methods compiled, and compilations invalidated. Needs the JVM's counters.",
            PER_SECOND,
            {
                "compiled": JVM.rate("jvm_compilations_total"),
                "invalidated": JVM.rate("jvm_compilation_invalidations_total"),
            },
        ),
        graph(
            "Time compiling and loading",
            "Wall time, added up over threads. Class loading needs the JVM's counters.",
            SECONDS_PER_SECOND,
            {
                "compiling": JVM.rate("jvm_compilation_time_seconds_total"),
                "loading classes": JVM.rate("jvm_class_loading_seconds_total"),
            },
        ),
        graph(
            "Class loading",
            "Classes loaded and unloaded. Steady loading after warm-up points to generated classes.",
            PER_SECOND,
            {"loaded": JVM.rate("jvm_classes_loaded_total"), "unloaded": JVM.rate("jvm_classes_unloaded_total")},
        ),
        graph(
            "Classes",
            "Classes loaded now. Growth without end points to a leak of class loaders.",
            COUNT,
            {"classes": JVM.series("jvm_classes_currently_loaded")},
        ),
    ):
        board.with_panel(panel)


def health(board: Dashboard) -> None:
    board.with_row(Row("jvmtap"))
    up = JVM.series(ANY_JVM)
    problems = JVM.series("jvmtap_source_problem_info")
    sources = listing(
        "Sources",
        "A panel is empty where its source is down. jvmtap's log and status page have the remedy.",
        ["source", "reason"],
        [("Up", YES_OR_NO, f"{problems} * ignoring (reason) group_left () {up} or ignoring (reason) {up}")],
    )
    board.with_panel(sources.span(12))
    cost = {"serving jvmtap": JVM.rate("jvmtap_target_cpu_seconds_total")}
    board.with_panel(
        graph("Cost to the JVM", "CPU that the JVM's threads spend serving jvmtap.", CORES, cost).interval("30s")
    )
