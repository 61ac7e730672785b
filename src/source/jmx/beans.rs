//! The platform beans: memory, collectors, buffers, classes and the compiler.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use crate::model::fact::{Fact, Pauses, SeenPauses, Topic};
use crate::model::memory::{BufferPool, MemoryArea, MemoryPool, MemoryUsage};
use crate::model::needs::Needs;
use crate::model::ranking::Source;
use crate::model::reading::{Activity, CollectorTotals, RuntimeInfo};
use crate::model::threads::waiting::VirtualThreads;
use crate::model::{Nanos, collectors};
use crate::problem::Problem;
use crate::source::bridge::{Figure, Session};
use crate::text::{Text, clean};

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
    available_processors: Figure,
    queued_virtual_thread_count: Figure,
    vm_name: String,
    vm_vendor: String,
    vm_version: String,
    spec_version: String,
}

fn usage(usage: Option<Usage>) -> MemoryUsage {
    let Usage { init, used, committed, max } = usage.unwrap_or_default();
    MemoryUsage { init: init.0, used: used.0, committed: committed.0, max: max.0 }
}

/// The collectors' totals.
pub struct Collections {
    collectors: Arc<[CollectorTotals]>,
    /// They hold every collection that had ended by this time.
    asked_at: Nanos,
    /// All that they hold had ended by this time.
    pub read_at: Nanos,
}

impl Collections {
    pub fn count(&self) -> u64 {
        self.collectors.iter().map(|totals| totals.count).fold(0, u64::saturating_add)
    }

    pub fn as_totals(&self) -> Fact {
        Fact::Collections { collectors: self.collectors.clone(), as_of: self.asked_at }
    }

    /// `None` where no bean is of pauses alone, as with ZGC on JDK 11.
    pub fn as_pauses(&self) -> Option<Fact> {
        let labels: Vec<_> = collectors::pause_totals(&self.collectors).map(|(label, ..)| label).collect();
        let seen = SeenPauses::Totals { collectors: self.collectors.clone(), read_at: self.read_at };
        (!labels.is_empty()).then_some(Fact::Pauses(Pauses { labels, seen }))
    }
}

/// Object names by label, which keeps labels unique.
type Named = BTreeMap<Text, String>;

pub struct BeanReader {
    polls: u64,
    pools: Named,
    collectors: Named,
    buffers: Named,
    /// The initial sizes, which only JMX has. They are told again while another source has the rest.
    heap_init: Option<MemoryArea>,
    non_heap_init: Option<MemoryArea>,
}

impl BeanReader {
    /// Finds the beans of pools, collectors and buffers.
    pub fn list(session: &Session) -> Result<Self, Problem> {
        let beans: Vec<String> = session.call(&["names", "java.*:name=*,*"])?;
        let of_type = |domain: &str, kind: &str| {
            let (prefix, suffix) = (format!("{domain}:name="), format!(",type={kind}"));
            let named = |bean: &String| Some((clean(bean.strip_prefix(&prefix)?.strip_suffix(&suffix)?), bean.clone()));
            beans.iter().filter_map(named).take(MAX_BEANS_OF_A_TYPE).collect()
        };
        Ok(Self {
            polls: 0,
            pools: of_type("java.lang", "MemoryPool"),
            collectors: of_type("java.lang", "GarbageCollector"),
            buffers: of_type("java.nio", "BufferPool"),
            heap_init: None,
            non_heap_init: None,
        })
    }

    /// Reads what `needs` asks of JMX, but for the collectors. `thread_counts` has that part of the activity.
    pub fn read(&mut self, session: &Session, needs: &Needs, thread_counts: Activity) -> Result<Vec<Fact>, Problem> {
        if self.polls >= POLLS_BETWEEN_LISTINGS {
            *self = Self::list(session)?;
        }
        self.polls += 1;
        let is_wanted = |topic: Topic, init: &Option<MemoryArea>| init.is_none() || needs.wants(Source::Jmx, topic);
        let (wants_heap, wants_non_heap) =
            (is_wanted(Topic::Heap, &self.heap_init), is_wanted(Topic::NonHeap, &self.non_heap_init));
        let heap_pools = self.heap_init.iter().flat_map(|area| &area.pools).filter(|_| !wants_heap);
        let other_pools = self.non_heap_init.iter().flat_map(|area| &area.pools);
        let unneeded =
            heap_pools.chain(other_pools.filter(|pool| !wants_non_heap || needs.known_pools.contains(&pool.name)));
        let (heap_pools, other_pools) = self.read_pools(session, &Vec::from_iter(unneeded))?;
        let mut facts = vec![Fact::Buffers(self.read_buffers(session, &needs.known_pools)?)];
        if needs.wants(Source::Jmx, Topic::Activity) {
            facts.push(Fact::Activity(read_activity(session, thread_counts)?));
        }
        if needs.wants(Source::Jmx, Topic::Runtime) {
            let vm: Attributes =
                session.attributes("java.lang:type=Runtime", "VmName,VmVendor,VmVersion,SpecVersion")?;
            facts.push(Fact::Runtime(RuntimeInfo::new(&vm.vm_name, &vm.vm_vendor, &vm.vm_version, &vm.spec_version)));
        }
        if needs.wants(Source::Jmx, Topic::Processors) {
            let system: Attributes = session.attributes("java.lang:type=OperatingSystem", "AvailableProcessors")?;
            facts.push(Fact::Processors(system.available_processors.0));
        }
        if needs.wants(Source::Jmx, Topic::VirtualThreads) {
            let scheduler: Attributes =
                session.attributes("jdk.management:type=VirtualThreadScheduler", "QueuedVirtualThreadCount")?;
            facts.push(Fact::VirtualThreads(VirtualThreads {
                has_scheduler: true,
                live: None,
                queued: scheduler.queued_virtual_thread_count.0,
            }));
        }
        // GC CPU comes last, so that the kernel's clocks can be read at nearly the same moment.
        let heap_name = if wants_heap { "HeapMemoryUsage," } else { "" };
        let non_heap_name = if wants_non_heap { "NonHeapMemoryUsage," } else { "" };
        let names = format!("{heap_name}{non_heap_name}ObjectPendingFinalizationCount,TotalGcCpuTime");
        let memory: Attributes = session.attributes("java.lang:type=Memory", &names)?;
        let area = |total: Option<Usage>, pools: Vec<MemoryPool>, init: &mut Option<MemoryArea>| {
            let mut area = MemoryArea { read_at: session.now(), usage: usage(total), pools };
            area.fill_from(init.get_or_insert_with(|| area.only_init()));
            Arc::new(area)
        };
        facts.extend([
            Fact::Heap(area(memory.heap_memory_usage, heap_pools, &mut self.heap_init)),
            Fact::NonHeap(area(memory.non_heap_memory_usage, other_pools, &mut self.non_heap_init)),
            Fact::PendingFinalization(memory.object_pending_finalization_count.0),
            Fact::GcCpu(memory.total_gc_cpu_time.0),
        ]);
        Ok(facts)
    }

    pub fn read_collectors(&self, session: &Session) -> Result<Collections, Problem> {
        self.read_collectors_but(session, &[])
    }

    pub fn read_collectors_but(&self, session: &Session, known: &[CollectorTotals]) -> Result<Collections, Problem> {
        let asked_at = session.now();
        let mut collectors = Vec::new();
        for (name, bean) in self.collectors.iter().filter(|(name, _)| !known.iter().any(|totals| totals.name == **name))
        {
            let totals: Attributes = session.attributes(bean, "CollectionCount,CollectionTime")?;
            if let (Some(count), Some(time)) = (totals.collection_count.0, totals.collection_time.millis_as_nanos()) {
                collectors.push(CollectorTotals { name: name.clone(), count, time });
            }
        }
        Ok(Collections { collectors: collectors.into(), asked_at, read_at: session.now() })
    }

    /// The object names of the collectors whose own names pass `wanted`.
    pub fn collector_beans(&self, wanted: impl Fn(&str) -> bool) -> Vec<String> {
        self.collectors.iter().filter(|(name, _)| wanted(name)).map(|(_, bean)| bean.clone()).collect()
    }

    /// The `gc` labels of those of `beans` that are of pauses.
    pub fn pause_labels_among(&self, beans: &[String]) -> Vec<&'static str> {
        let chosen = self.collectors.iter().filter(|(_, bean)| beans.contains(bean));
        chosen.filter_map(|(name, _)| collectors::pause_bean(name)).collect()
    }

    /// The heap's pools, and the others. Those that are in `unneeded` are left out.
    fn read_pools(
        &self,
        session: &Session,
        unneeded: &[&MemoryPool],
    ) -> Result<(Vec<MemoryPool>, Vec<MemoryPool>), Problem> {
        let (mut heap, mut others) = (Vec::new(), Vec::new());
        let is_needed = |name: &Text| !unneeded.iter().any(|pool| pool.name == *name);
        for (name, bean) in self.pools.iter().filter(|(name, _)| is_needed(name)) {
            let read: Attributes = session.attributes(bean, "Type,Usage,CollectionUsage")?;
            let pool = MemoryPool {
                name: name.clone(),
                usage: usage(read.usage),
                after_collection: usage(read.collection_usage),
            };
            if read.r#type == "HEAP" {
                heap.push(pool);
            } else {
                others.push(pool);
            }
        }
        Ok((heap, others))
    }

    fn read_buffers(&self, session: &Session, known: &[Text]) -> Result<Arc<[BufferPool]>, Problem> {
        let read = |(name, bean): (&Text, &String)| {
            let pool: Attributes = session.attributes(bean, "Count,MemoryUsed,TotalCapacity")?;
            let (count, used, capacity) = (pool.count.0, pool.memory_used.0, pool.total_capacity.0);
            Ok(BufferPool { name: name.clone(), count, used, capacity })
        };
        self.buffers.iter().filter(|(name, _)| !known.contains(name)).map(read).collect()
    }
}

fn read_activity(session: &Session, thread_counts: Activity) -> Result<Activity, Problem> {
    let classes: Attributes =
        session.attributes("java.lang:type=ClassLoading", "TotalLoadedClassCount,UnloadedClassCount")?;
    let compiler: Attributes = session.attributes("java.lang:type=Compilation", "TotalCompilationTime")?;
    Ok(Activity {
        classes_loaded: classes.total_loaded_class_count.0,
        classes_unloaded: classes.unloaded_class_count.0,
        compilation_time: compiler.total_compilation_time.millis_as_nanos(),
        ..thread_counts
    })
}
