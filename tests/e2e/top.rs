//! `jvmtap top`.

use std::path::PathBuf;

use regex::Regex;
use tempfile::TempDir;

use crate::support::once::jvmtap;
use crate::support::{Jdk, Jvm, Process, command, needs, run, scratch, wait_until};

/// A tmux server of the test's own, with one window.
struct Terminal {
    tmux: PathBuf,
    _server: Process,
    folder: TempDir,
}

impl Terminal {
    fn open(script: &str) -> Option<Terminal> {
        let (tmux, folder) = (needs::tool("tmux")?, scratch());
        let socket = folder.path().join("socket");
        let mut server = command(&tmux);
        server.env("JAVA_HOME", &Jdk::system().home).args(["-D", "-f", "/dev/null", "-S"]).arg(&socket);
        let terminal = Terminal { _server: Process::spawn("tmux", &mut server), tmux, folder };
        wait_until("tmux to listen", || socket.exists());
        terminal.ask(&["-N", "new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", script]);
        Some(terminal)
    }

    fn ask(&self, words: &[&str]) -> String {
        run(command(&self.tmux).arg("-S").arg(self.folder.path().join("socket")).args(words))
    }

    #[track_caller]
    fn wait_to_show(&self, texts: &[&str]) {
        wait_until(&format!("{texts:?} on the screen"), || {
            let screen = self.ask(&["capture-pane", "-p"]);
            texts.iter().all(|text| screen.contains(text))
        });
    }
}

#[test]
fn prints_one_plain_reading_without_a_terminal() {
    let mut jvm = Jvm::builder().flags(&["-Dpassword=hunter2"]).start();
    jvm.send_words(&["spin", "hot\u{1b}[31m\nthread"]);
    let outcome = jvmtap(&["top", &jvm.pid.to_string(), "--attach-delay", "0s"]).finish().succeeded();
    for text in ["Target", &jvm.pid.to_string(), "GC", "hot\u{fffd}[31m\u{fffd}thread"] {
        assert!(outcome.stdout.contains(text), "no {text:?} in {outcome:#?}");
    }
    assert!(!outcome.mentions("\u{1b}") && !outcome.mentions("hunter2"), "{outcome:#?}");
    jvm.assert_unharmed();
}

#[test]
fn fails_on_a_process_that_is_no_jvm() {
    let bystander = Process::spawn("cat", &mut command("cat"));
    let outcome = jvmtap(&["top", &bystander.pid().to_string()]).finish();
    assert!(outcome.code == Some(1) && outcome.mentions("JVM"), "{outcome:#?}");
}

#[test]
fn follows_the_jvm_on_a_terminal_of_any_size_and_restores_it() {
    let mut jvm = Jvm::builder().start();
    let top = format!("'{}' top {} --attach-delay 0s", env!("CARGO_BIN_EXE_jvmtap"), jvm.pid);
    let script = format!(r#"was=$(stty -g); {top} && [ "$was" = "$(stty -g)" ] && echo restored; cat"#);
    let Some(terminal) = Terminal::open(&script) else { return };
    terminal.wait_to_show(&["Target", "GC"]);
    terminal.ask(&["resize-window", "-x", "8", "-y", "3"]);
    jvm.send("spin latecomer-1");
    terminal.ask(&["resize-window", "-x", "100", "-y", "30"]);
    terminal.wait_to_show(&["latecomer-*", "latecomer-1"]);

    terminal.ask(&["send-keys", "q"]);
    terminal.wait_to_show(&["restored"]);
    assert_eq!(terminal.ask(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
}

#[test]
fn shows_allocation_and_whole_names_at_80_columns_and_then_the_exit() {
    let mut jvm = Jvm::builder().start();
    jvm.send("keep-busy data-plane-kafka-request-handler-7");
    jvm.send("leak none 1024");
    let top = format!("'{}' top {} --mode passive", env!("CARGO_BIN_EXE_jvmtap"), jvm.pid);
    let Some(terminal) = Terminal::open(&top) else { return };
    terminal.wait_to_show(&["/256M", "ALLOC/S", "data-plane-kafka-request-handler-7"]);
    let allocation = Regex::new(r"(?s)\dM +Target.*\dM +service").unwrap();
    wait_until("allocation by the JVM and its pool", || allocation.is_match(&terminal.ask(&["capture-pane", "-p"])));
    jvm.process.kill();
    terminal.wait_to_show(&["[exited] Target"]);
}
