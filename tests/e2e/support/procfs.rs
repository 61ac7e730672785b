//! Direct readings of /proc.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::process::Signal;

/// Lossy, because the kernel cuts thread names in the middle of a character.
fn read(pid: u32, file: &str) -> Option<String> {
    fs::read(format!("/proc/{pid}/{file}")).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// A field of the stat file, numbered as in proc(5).
fn stat(pid: u32, field: usize) -> Option<String> {
    read(pid, "stat")?.rsplit_once(')')?.1.split_whitespace().nth(field - 3).map(str::to_owned)
}

fn status(pid: u32, key: &str) -> String {
    let status = read(pid, "status").expect("the process has ended");
    status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).unwrap().trim().to_owned()
}

/// A process and its descendants, parents first.
pub fn family(root: u32) -> Vec<u32> {
    let parents: Vec<(u32, u32)> = (fs::read_dir("/proc").unwrap().flatten())
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter_map(|pid| Some((pid, stat(pid, 4)?.parse().ok()?)))
        .collect();
    let mut family = vec![root];
    let mut visited = 0;
    while let Some(&current) = family.get(visited) {
        family.extend(parents.iter().filter(|(_, parent)| *parent == current).map(|(pid, _)| pid));
        visited += 1;
    }
    family
}

pub fn runs(pid: u32, program: &str) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|path| path.ends_with(program))
}

pub fn has_ended(pid: u32) -> bool {
    stat(pid, 3).is_none_or(|state| state == "Z")
}

pub fn is_stopped(pid: u32) -> bool {
    stat(pid, 3).is_some_and(|state| state == "T")
}

/// Whether a signal is in one of the status file's masks, such as `SigIgn`.
pub fn has_signal(pid: u32, mask: &str, signal: Signal) -> bool {
    u64::from_str_radix(&status(pid, mask), 16).unwrap() & (1 << (signal.as_raw() - 1)) != 0
}

/// The pid by which a process knows itself.
pub fn inner_pid(pid: u32) -> u32 {
    status(pid, "NSpid").split_whitespace().last().unwrap().parse().unwrap()
}

pub fn resident_bytes(pid: u32) -> f64 {
    status(pid, "VmRSS").trim_end_matches(" kB").parse::<f64>().unwrap() * 1024.0
}

pub fn peak_resident_bytes(pid: u32) -> f64 {
    status(pid, "VmHWM").trim_end_matches(" kB").parse::<f64>().unwrap() * 1024.0
}

pub fn maps_libjvm(pid: u32) -> bool {
    read(pid, "maps").expect("the process has ended").contains("/libjvm.so")
}

/// Rounded down to clock ticks.
pub fn process_cpu_seconds(pid: u32) -> f64 {
    let ticks = |field| stat(pid, field).unwrap().parse::<f64>().unwrap();
    (ticks(14) + ticks(15)) / rustix::param::clock_ticks_per_second() as f64
}

/// The same, to the nanosecond. jvmtap reads this clock too, so it dates a reading but is no oracle for one.
pub fn process_clock_seconds(pid: u32) -> f64 {
    let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(pid as i32)).unwrap();
    std::time::Duration::from(clock.now().unwrap()).as_secs_f64()
}

pub fn thread_cpu_seconds(pid: u32, tid: u32) -> f64 {
    let schedstat = read(pid, &format!("task/{tid}/schedstat")).expect("the thread has ended");
    schedstat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9
}

/// The far ends of a process's established TCP connections.
pub fn tcp_peers(pid: u32) -> Vec<IpAddr> {
    const ESTABLISHED: &str = "01";
    tcp_sockets(pid, ESTABLISHED).iter().map(|[_, far]| far.ip()).collect()
}

/// The addresses that a process listens on, sorted.
pub fn tcp_listeners(pid: u32) -> Vec<SocketAddr> {
    const LISTEN: &str = "0A";
    let addresses: BTreeSet<SocketAddr> = tcp_sockets(pid, LISTEN).iter().map(|[near, _]| *near).collect();
    addresses.into_iter().collect()
}

/// The near and far ends of a process's TCP sockets in this state.
fn tcp_sockets(pid: u32, state: &str) -> Vec<[SocketAddr; 2]> {
    let descriptors: HashSet<_> = (fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten())
        .filter_map(|entry| fs::read_link(entry.path()).ok()?.into_os_string().into_string().ok())
        .collect();
    let tables = ["net/tcp", "net/tcp6"].map(|table| read(pid, table).unwrap_or_default()).concat();
    (tables.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()))
        .filter(|row| row[3] == state && descriptors.contains(&format!("socket:[{}]", row[9])))
        .map(|row| [row[1], row[2]].map(parse_end))
        .collect()
}

fn parse_end(hex: &str) -> SocketAddr {
    let (address, port) = hex.split_once(':').unwrap();
    SocketAddr::new(parse_address(address), u16::from_str_radix(port, 16).unwrap())
}

/// The kernel prints an address as 32-bit words in the machine's byte order.
fn parse_address(hex: &str) -> IpAddr {
    let word = |start: usize| u32::from_str_radix(&hex[start..start + 8], 16).unwrap().to_ne_bytes();
    match <[u8; 16]>::try_from((0..hex.len()).step_by(8).flat_map(word).collect::<Vec<_>>()) {
        Ok(bytes) => Ipv6Addr::from(bytes).to_canonical(),
        Err(_) => Ipv4Addr::from(word(0)).into(),
    }
}

/// Each thread's id and CPU seconds. One that ends meanwhile is left out.
pub fn thread_clocks(pid: u32) -> Vec<(u32, f64)> {
    let clock = |task: std::fs::DirEntry| {
        let nanos: f64 =
            std::fs::read_to_string(task.path().join("schedstat")).ok()?.split(' ').next()?.parse().ok()?;
        Some((task.file_name().to_str()?.parse().ok()?, nanos / 1e9))
    };
    std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().filter_map(clock).collect()
}
