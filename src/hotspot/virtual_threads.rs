//! How many virtual threads are live and queued, from the JDK's own thread containers and its scheduler.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use super::classes;
use super::memory::{Address, BadRead, Read, check};
use super::objects::Objects;
use super::references::Object;
use super::statics::Statics;
use super::tables::{Probe, Tables};
use crate::model::threads::waiting::VirtualThreads;
use crate::problem::Reason;

const VIRTUAL_THREAD: &str = "java/lang/VirtualThread";
const MAX_ANCESTORS: usize = 8;
const MAX_KNOWN_FIELDS: usize = 256;
/// The most executors, scheduler queues or counter cells that are read.
const MAX_ELEMENTS: u32 = 4096;
/// A larger count comes from an object that has been overwritten.
const MAX_COUNT: u64 = 1 << 31;

pub struct VirtualThreadCounts {
    objects: Arc<Objects>,
    virtual_thread: Address,
    containers: Statics,
    /// Structured concurrency keeps its threads where no list leads to.
    flock: Statics,
    /// By class and name. The classes are the JDK's, which are never unloaded.
    offsets: Mutex<HashMap<(Address, &'static str), Option<u64>>>,
}

impl VirtualThreadCounts {
    /// `None` on a JDK that has no virtual threads.
    pub fn find(objects: Arc<Objects>, tables: &Tables) -> Probe<Option<Self>> {
        if tables.offset(&["JavaThread::_vthread"]).is_err() {
            return Ok(None);
        }
        let memory = &*objects.memory;
        let mut class = classes::well_known(memory, tables, "Thread")?;
        for name in ["java/lang/BaseVirtualThread", VIRTUAL_THREAD] {
            let (subclass, _) = objects.classes.find_subclass(memory, class, name, 0)?;
            class = subclass.ok_or(Reason::MemoryUnreadable.because(name))?;
        }
        Ok(Some(Self {
            virtual_thread: class,
            containers: Statics::new(objects.clone(), tables, "jdk/internal/vm/ThreadContainers")?,
            flock: Statics::new(objects.clone(), tables, "jdk/internal/misc/ThreadFlock")?,
            offsets: Mutex::default(),
            objects,
        }))
    }

    /// `None` if a pause is in the way. Each count can fail by itself too, as it mostly does on ZGC's stale references.
    pub fn read(&self) -> Option<VirtualThreads> {
        let read = || match self.static_field(self.virtual_thread, "DEFAULT_SCHEDULER") {
            Ok(None) => VirtualThreads { live: Some(0), queued: Some(0), has_scheduler: false },
            Ok(Some(scheduler)) => {
                VirtualThreads { live: self.live().ok(), queued: self.queued(scheduler).ok(), has_scheduler: true }
            }
            Err(_) => VirtualThreads::default(),
        };
        self.objects.between_pauses(read).unwrap_or(Some(VirtualThreads::default()))
    }

    /// The tasks in the queues of a `ForkJoinPool`.
    fn queued(&self, scheduler: Object) -> Read<u64> {
        let length = |queue: Object| {
            let index = |name| self.objects.memory.int(queue.address, self.offset_in(queue, name)?);
            let base = index("base")?;
            Ok((index("top")?.wrapping_sub(base) as i32).max(0) as u64)
        };
        self.elements(self.field(scheduler, "queues")?)?.into_iter().map(length).sum()
    }

    /// Those that were started directly, and those of each executor.
    fn live(&self) -> Read<u64> {
        check(!self.flock.is_loaded()?, "structured concurrency")?;
        let Some(root) = self.containers.object(&["ROOT_CONTAINER"])? else { return Ok(0) };
        let root = self.class_of(root)?;
        let mut live = match self.static_field(root, "VTHREADS") {
            Ok(threads) => threads.map_or(Ok(0), |threads| self.size(threads))?,
            // With -Djdk.trackAllThreads=false.
            Err(_) => self.static_field(root, "VTHREAD_COUNT")?.map_or(Ok(0), |it| self.sum(it, "base", "cells"))?,
        };
        let registry = self.containers.object(&["CONTAINER_REGISTRY"])?;
        for reference in self.members(registry, true)? {
            let Some(container) = self.field(reference, "referent")? else { continue };
            live += match self.field(container, "virtualThreads") {
                Ok(threads) => threads.map_or(Ok(0), |threads| self.size(threads))?,
                // An executor with a thread for each task, whose threads are all of its factory's kind.
                Err(_) => {
                    let threads = self.field(container, "threads")?;
                    let class = self.members(threads, false)?.first().map(|&it| self.class_of(it)).transpose()?;
                    threads.filter(|_| class == Some(self.virtual_thread)).map_or(Ok(0), |it| self.size(it))?
                }
            };
        }
        Ok(live)
    }

    /// Of a `ConcurrentHashMap`'s key set.
    fn size(&self, set: Object) -> Read<u64> {
        self.field(set, "map")?.map_or(Ok(0), |map| self.sum(map, "baseCount", "counterCells"))
    }

    /// A count that is spread over cells, as in a `LongAdder`.
    fn sum(&self, counter: Object, base: &'static str, cells: &'static str) -> Read<u64> {
        let long = |object: Object, name| self.objects.memory.word(object.address, self.offset_in(object, name)?);
        let cells = self.elements(self.field(counter, cells)?)?;
        let sum =
            cells.into_iter().try_fold(long(counter, base)?, |sum, cell| Ok(sum.wrapping_add(long(cell, "value")?)))?;
        check(sum < MAX_COUNT, "a count of threads").map(|()| sum)
    }

    /// All members of a `ConcurrentHashMap`'s key set, or any one of them.
    fn members(&self, set: Option<Object>, wants_all: bool) -> Read<Vec<Object>> {
        let Some(set) = set.filter(|&set| self.size(set) != Ok(0)) else { return Ok(Vec::new()) };
        let table = self.field(set, "map")?.map_or(Ok(None), |map| self.field(map, "table"))?;
        let Some(table) = table else { return Ok(Vec::new()) };
        let (mut members, length) = (Vec::new(), self.length(table)?);
        check(length <= MAX_ELEMENTS || !wants_all, "too many executors")?;
        for index in 0..length.min(MAX_ELEMENTS) {
            let mut node = self.element(table, index)?;
            while let Some(entry) = node {
                check(members.len() < MAX_ELEMENTS as usize, "a list without an end")?;
                // A bin that is a tree, or is being moved to a larger table, has no key.
                members.push(self.field(entry, "key")?.ok_or(BadRead("a table that is growing"))?);
                if !wants_all {
                    return Ok(members);
                }
                node = self.field(entry, "next")?;
            }
        }
        check(wants_all, "a set whose members were not found").map(|()| members)
    }

    fn elements(&self, array: Option<Object>) -> Read<Vec<Object>> {
        let Some(array) = array else { return Ok(Vec::new()) };
        let length = self.length(array)?;
        check(length <= MAX_ELEMENTS, "the length of an array")?;
        (0..length).filter_map(|index| self.element(array, index).transpose()).collect()
    }

    fn length(&self, array: Object) -> Read<u32> {
        self.class_of(array)?;
        self.objects.memory.int(array.address, self.objects.references.array_length_offset())
    }

    fn element(&self, array: Object, index: u32) -> Read<Option<Object>> {
        self.objects.references.element(array, index)
    }

    fn field(&self, object: Object, name: &'static str) -> Read<Option<Object>> {
        self.objects.references.field(object, self.offset_in(object, name)?)
    }

    fn static_field(&self, class: Address, name: &'static str) -> Read<Option<Object>> {
        self.containers.object_of_class(class, self.offset(class, name)?)
    }

    /// An old copy that ZGC has left would give an old count, so a stale reference fails.
    fn class_of(&self, object: Object) -> Read<Address> {
        check(object.is_current, "a stale reference")?;
        self.objects.references.class_of(object)
    }

    fn offset_in(&self, object: Object, name: &'static str) -> Read<u64> {
        self.offset(self.class_of(object)?, name)
    }

    /// Of the field that the class has or inherits.
    fn offset(&self, class: Address, name: &'static str) -> Read<u64> {
        let (memory, classes) = (&*self.objects.memory, &self.objects.classes);
        let mut offsets = self.offsets.lock();
        if offsets.len() >= MAX_KNOWN_FIELDS {
            offsets.clear();
        }
        let offset = match offsets.entry((class, name)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let (mut ancestor, mut found) = (class, None);
                for _ in 0..MAX_ANCESTORS {
                    found = classes.fields(memory, ancestor)?.find(name);
                    ancestor = classes.superclass(memory, ancestor)?;
                    if found.is_some() || ancestor == 0 {
                        break;
                    }
                }
                *new.insert(found)
            }
        };
        offset.ok_or(BadRead("a field of the JDK's"))
    }
}
