"""PromQL for a selection of JVMs. It uses no recording rule, so that the dashboards work without the rules."""

from collections.abc import Callable
from dataclasses import dataclass

# The pools that hold long-lived objects, as in helm/jvmtap/files/rules.yaml.
OLD_POOLS = 'pool=~".* Old Gen|Tenured Gen|ZHeap|ZGC Old Generation|Shenandoah"'
# ".*", the value of "All", also matches series that lack these labels, as they do outside Kubernetes.
IN_PODS = 'namespace=~"$namespace", pod=~"$pod"'


@dataclass(frozen=True)
class Jvms:
    matchers: str
    window: str = "[$__rate_interval]"

    def over(self, window: str) -> "Jvms":
        return Jvms(self.matchers, window)

    def series(self, metric: str, *matchers: str) -> str:
        return f"{metric}{{{', '.join((self.matchers, *matchers))}}}"

    def rate(self, metric: str, *matchers: str) -> str:
        return f"rate({self.series(metric, *matchers)}{self.window})"

    def top(self, measure: Callable[["Jvms"], str]) -> str:
        """The ten highest of the time range. A plain topk would choose anew at every step, and draw fragments."""
        return f"({measure(self)}) and topk(10, {measure(self.over('[$__range] @ end()'))})"

    def top_gc_share(self, above_cores: float) -> str:
        """Idle JVMs get no place. One that has just started looks idle over a long range, so busy now will do too."""
        whole, now = self.over("[$__range] @ end()"), self.over("[$__rate_interval] @ end()")
        busy = f"({whole.cores()} > {above_cores} or {now.cores()} > {above_cores})"
        return f"({self.gc_share(above_cores)}) and topk(10, {whole.gc_share()} and {busy})"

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

    def headroom_now(self) -> str:
        return self._headroom(self.series("jvm_memory_pool_used_bytes", OLD_POOLS))

    def headroom_after_gc(self) -> str:
        # The JVM reports 0 until the pool's first collection.
        return self._headroom(f"({self.series('jvm_memory_pool_collection_used_bytes', OLD_POOLS)} > 0)")

    def _headroom(self, used: str) -> str:
        return f"1 - max without (pool) ({used} / {self.series('jvm_memory_pool_max_bytes')})"
