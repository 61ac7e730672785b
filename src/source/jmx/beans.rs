//! The platform beans: memory, collectors, buffers, classes and the compiler.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Figure, Session};
use crate::clock;
use crate::model::Nanos;
use crate::model::reading::{Activity, Beans, BufferPool, CollectorTotals, MemoryPool, MemoryUsage, RuntimeInfo};
use crate::model::status::Problem;
use crate::model::text::{Text, clean};

const MAX_BEANS_OF_A_TYPE: usize = 32;
const POLLS_BETWEEN_LISTINGS: u64 = 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    init: Figure,
    used: Figure,
    committed: Figure,
    max: Figure,
}

/// The attributes of all the beans; each reply fills in its own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Attributes {
    heap_memory_usage: Option<Usage>,
    non_heap_memory_usage: Option<Usage>,
    object_pending_finalization_count: Figure,
    total_gc_cpu_time: Figure,
    r#type: String,
    usage: Option<Usage>,
    collection_usage: Option<Usage>,
    collection_count: Figure,
    collection_time: Figure,
    count: Figure,
    memory_used: Figure,
    total_capacity: Figure,
    total_loaded_class_count: Figure,
    unloaded_class_count: Figure,
    total_compilation_time: Figure,
    vm_name: String,
    vm_vendor: String,
    vm_version: String,
    spec_version: String,
}

fn usage(usage: Option<Usage>) -> MemoryUsage {
    let Usage { init, used, committed, max } = usage.unwrap_or_default();
    MemoryUsage { init: init.0, used: used.0, committed: committed.0, max: max.0 }
}

/// Object names by label, which keeps labels unique.
type Named = BTreeMap<Text, String>;

#[derive(Default)]
pub struct BeanReader {
    polls: u64,
    pools: Named,
    collectors: Named,
    buffers: Named,
}

impl BeanReader {
    /// `TotalGcCpuTime` is read last, so that the kernel's clocks can be read at nearly the same moment.
    pub fn read(&mut self, session: &Session, wanted: Wanted, activity: Activity) -> Result<Beans, Problem> {
        let get = |bean: &str, names: &str| session.attributes::<Attributes>(bean, names);
        let mut beans = Beans { activity, ..Beans::default() };
        self.polls += 1;
        if self.polls.is_multiple_of(POLLS_BETWEEN_LISTINGS) {
            self.list(session)?;
        }
        for (name, bean) in &self.pools {
            let pool = get(bean, "Type,Usage,CollectionUsage")?;
            let after_collection = usage(pool.collection_usage);
            beans.pools.push(MemoryPool {
                name: name.clone(),
                heap: pool.r#type == "HEAP",
                usage: usage(pool.usage),
                after_collection,
            });
        }
        for (name, bean) in &self.buffers {
            let Attributes { count, memory_used, total_capacity, .. } = get(bean, "Count,MemoryUsed,TotalCapacity")?;
            beans.buffers.push(BufferPool {
                name: name.clone(),
                count: count.0,
                used: memory_used.0,
                capacity: total_capacity.0,
            });
        }
        if wanted.activity {
            let classes = get("java.lang:type=ClassLoading", "TotalLoadedClassCount,UnloadedClassCount")?;
            beans.activity.classes_loaded = classes.total_loaded_class_count.0;
            beans.activity.classes_unloaded = classes.unloaded_class_count.0;
            let compiler = get("java.lang:type=Compilation", "TotalCompilationTime")?;
            beans.activity.compilation_time = compiler.total_compilation_time.millis_as_nanos();
        }
        if wanted.runtime {
            let vm = get("java.lang:type=Runtime", "VmName,VmVendor,VmVersion,SpecVersion")?;
            beans.runtime = Some(RuntimeInfo::new(&vm.vm_name, &vm.vm_vendor, &vm.vm_version, &vm.spec_version));
        }
        beans.asked_at = clock::now();
        (beans.collectors, beans.read_at) = self.read_collectors(session)?;
        let memory = get(
            "java.lang:type=Memory",
            "HeapMemoryUsage,NonHeapMemoryUsage,ObjectPendingFinalizationCount,TotalGcCpuTime",
        )?;
        beans.heap = usage(memory.heap_memory_usage);
        beans.non_heap = usage(memory.non_heap_memory_usage);
        beans.pending_finalization = memory.object_pending_finalization_count.0;
        beans.gc_cpu = memory.total_gc_cpu_time.0;
        Ok(beans)
    }

    /// The collectors' totals, and a time by which all that they count had ended.
    pub fn read_collectors(&self, session: &Session) -> Result<(Vec<CollectorTotals>, Nanos), Problem> {
        let mut collectors = Vec::new();
        for (name, bean) in &self.collectors {
            let totals: Attributes = session.attributes(bean, "CollectionCount,CollectionTime")?;
            if let (Some(count), Some(time)) = (totals.collection_count.0, totals.collection_time.millis_as_nanos()) {
                collectors.push(CollectorTotals { name: name.clone(), count, time });
            }
        }
        Ok((collectors, clock::now()))
    }

    /// The object names of the collectors whose own names pass `wanted`.
    pub fn collector_beans(&self, wanted: impl Fn(&str) -> bool) -> Vec<&str> {
        self.collectors.iter().filter(|(name, _)| wanted(name)).map(|(_, bean)| bean.as_str()).collect()
    }

    pub fn list(&mut self, session: &Session) -> Result<(), Problem> {
        let beans: Vec<String> = session.call(&["names", "java.*:name=*,*"])?;
        let of_type = |domain: &str, kind: &str| {
            let (prefix, suffix) = (format!("{domain}:name="), format!(",type={kind}"));
            let named = |bean: &String| Some((clean(bean.strip_prefix(&prefix)?.strip_suffix(&suffix)?), bean.clone()));
            beans.iter().filter_map(named).take(MAX_BEANS_OF_A_TYPE).collect()
        };
        self.pools = of_type("java.lang", "MemoryPool");
        self.collectors = of_type("java.lang", "GarbageCollector");
        self.buffers = of_type("java.nio", "BufferPool");
        Ok(())
    }
}

/// What to ask for only where no counters file has it.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub activity: bool,
    pub runtime: bool,
}
