"""PromQL for a selection of JVMs. It uses no recording rule, so that the dashboards work without the rules."""

from collections.abc import Callable
from dataclasses import dataclass

# The pools that hold long-lived objects, as in helm/jvmtap/files/rules.yaml.
OLD_POOLS = 'pool=~".* Old Gen|Tenured Gen|ZHeap|ZGC Old Generation|Shenandoah"'
HEAP = 'area="heap"'
# ".*", the value of "All", also matches series that lack these labels, as they do outside Kubernetes, or from an old jvmtap.
IN_SCOPE = 'service_name=~"$service_name", namespace=~"$namespace", pod=~"$pod"'
# Constant while one jvmtap watches one JVM.
WATCH_START = "jvmtap_watch_start_time_seconds"
# The counters whose past a restarted jvmtap estimates afresh, by the start of their names. They can come back a
# little lower, which rate() reads as a reset followed by the whole total, or a little higher.
ESTIMATED = (
    "jvm_compilation_time_seconds_total",
    "jvm_component_cpu_seconds_total",
    "jvm_cpu_throttled_seconds_total",
    "jvm_gc_causes_total",
    "jvm_gc_cpu_time_seconds_total",
    "jvm_gc_pause_seconds_",
    "jvm_heap_allocated_bytes_total",
    "jvm_thread_pool_",
)
# The labels that those counters have beyond their JVM's.
ESTIMATED_LABELS = "cause, component, gc, le, pool"
WHOLE_RANGE = "[$__range] @ end()"


@dataclass(frozen=True)
class Jvms:
    matchers: str
    window: str = "[$__rate_interval]"

    def over(self, window: str) -> "Jvms":
        return Jvms(self.matchers, window)

    def series(self, metric: str, *matchers: str) -> str:
        return f"{metric}{{{', '.join((self.matchers, *matchers))}}}"

    def rate(self, metric: str, *matchers: str) -> str:
        """A counter's rate. That of an estimated counter is absent where the window holds a restart of jvmtap."""
        rate = f"rate({self.series(metric, *matchers)}{self.window})"
        if not metric.startswith(ESTIMATED):
            return rate
        restarted = f"changes({self.series(WATCH_START)}{self.window}) > 0"
        # With "and", a jvmtap too old to have the gauge would show nothing.
        return f"({rate} unless ignoring ({ESTIMATED_LABELS}) {restarted})"

    def route_rate(self, figure: str) -> str:
        """Absent where the window holds a time when the route's cost was withheld, since it would then be too low."""
        withheld = f"last_over_time({self.series('jvmtap_route_withheld_info')}{self.window})"
        return f"({self.rate(f'jvm_route_{figure}_total')} unless ignoring (reason) {withheld})"

    def top(self, measure: Callable[["Jvms"], str]) -> str:
        """The ten highest of the time range. A plain topk would choose anew at every step, and draw fragments."""
        return f"({measure(self)}) and topk(10, {self._rank(measure)})"

    def top_gc_share(self, above_cores: float) -> str:
        """Idle JVMs get no place. One that has just started looks idle over a long range, so busy now will do too."""
        whole, now = self.over(WHOLE_RANGE), self.over("[$__rate_interval] @ end()")
        busy = f"({whole.cores()} > {above_cores} or {now.cores()} > {above_cores})"
        return f"({self.gc_share(above_cores)}) and topk(10, {self._rank(Jvms.gc_share)} and {busy})"

    def _rank(self, measure: Callable[["Jvms"], str]) -> str:
        """A measure over the whole time range. Where that holds a restart, the mean of the windows that hold none."""
        mean_of_windows = f"avg_over_time(({measure(self)})[$__range:$__rate_interval] @ end())"
        return f"({measure(self.over(WHOLE_RANGE))} or {mean_of_windows})"

    def cores(self) -> str:
        return self.rate("process_cpu_seconds_total")

    def gc_cores(self) -> str:
        return self.rate("jvm_gc_cpu_time_seconds_total")

    def gc_share(self, above_cores: float = 0) -> str:
        return f"{self.gc_cores()} / ({self.cores()} > {above_cores})"

    def paused(self) -> str:
        return f"sum without (gc) ({self.rate('jvm_gc_pause_seconds_sum')})"

    def throttled(self) -> str:
        return self.rate("jvm_cpu_throttled_seconds_total")

    def container_memory_share(self) -> str:
        used = self.series("jvm_container_memory_unreclaimable_bytes")
        return f"{used} / {self.series('jvm_container_memory_limit_bytes')}"

    def direct_buffers(self) -> str:
        """Their capacity, which is what the limit is on."""
        return self.series("jvm_buffer_pool_capacity_bytes", 'pool="direct"')

    def direct_memory_share(self) -> str:
        return f"{self.direct_buffers()} / ignoring (pool) ({self.series('jvm_direct_memory_max_bytes')} > 0)"

    def max_heap(self) -> str:
        return f"max without (area) ({self.series('jvm_memory_max_bytes', HEAP)})"

    def forecast(self, heap_factor: str, figure: str = "") -> str:
        """GC CPU at a multiple of the heap. `figure` is "low_" or "high_" for an end of its range."""
        series = self.series(f"jvm_gc_cpu_forecast_{figure}cores", f'heap_factor="{heap_factor}"')
        return f"max without (heap_factor) ({series})"

    def forecast_baseline(self) -> str:
        return self.series("jvm_gc_cpu_forecast_baseline_cores")

    def headroom_now(self) -> str:
        return self._headroom(self.series("jvm_memory_pool_used_bytes", OLD_POOLS))

    def headroom_after_gc(self) -> str:
        # The JVM reports 0 until the pool's first collection.
        return self._headroom(f"({self.series('jvm_memory_pool_collection_used_bytes', OLD_POOLS)} > 0)")

    def _headroom(self, used: str) -> str:
        return f"1 - max without (pool) ({used} / {self.series('jvm_memory_pool_max_bytes')})"
