//! Thread names from a thread dump, for JDK 8 builds that give the kernel none.

use std::collections::HashMap;
use std::io::{self, BufRead};

use crate::model::Tid;
use crate::text::{Text, clean};

/// Names by thread id in the JVM's own pid namespace.
pub fn thread_names(dump: impl BufRead) -> io::Result<HashMap<Tid, Text>> {
    let mut names = HashMap::new();
    for line in dump.split(b'\n') {
        // A Java thread's name can imitate a header. The JVM's own threads come last, so theirs win.
        names.extend(header(&String::from_utf8_lossy(&line?)));
    }
    Ok(names)
}

fn header(line: &str) -> Option<(Tid, Text)> {
    let (name, rest) = line.strip_prefix('"')?.rsplit_once("\" ")?;
    let nid = rest.split(' ').find_map(|field| field.strip_prefix("nid=0x"))?;
    Some((Tid::from_str_radix(nid, 16).ok()?, clean(name)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const VM_THREAD: &str = "\"VM Thread\" os_prio=0 tid=0x00007f0464073000 nid=0x1bad runnable \n";

    #[test]
    fn reads_java_threads_and_the_jvms_own() {
        let dump =
            format!("\"say \"hi\" nid=0x1\" #9 prio=5 tid=0x7f nid=0x1c6c waiting\n\tat A.b(A.java:1)\n\n{VM_THREAD}");
        let expected = HashMap::from([(0x1c6c, "say \"hi\" nid=0x1".into()), (0x1bad, "VM Thread".into())]);
        assert_eq!(thread_names(dump.as_bytes()).unwrap(), expected);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn no_name_can_displace_the_jvms_own_threads(name in "(\"|\" | nid=0x1bad |\n|[ -~]|🦀){0,30}") {
            let dump = format!("\"{name}\" #9 prio=5 tid=0x7f nid=0x10 waiting\n\n{VM_THREAD}");
            prop_assert_eq!(&*thread_names(dump.as_bytes()).unwrap()[&0x1bad], "VM Thread");
        }
    }
}
