//! A JVM's management agent, as the kernel and the JDK's own tools show it.

use std::fs;
use std::net::SocketAddr;

use super::once::class_path;
use super::{Jdk, Jvm, command, procfs, run};

impl Jvm {
    pub fn ports(&self) -> Vec<SocketAddr> {
        procfs::tcp_listeners(self.pid)
    }

    #[track_caller]
    pub fn only_port(&self) -> SocketAddr {
        let ports = self.ports();
        assert_eq!(ports.len(), 1, "the JVM listens on {ports:?}");
        ports[0]
    }

    pub fn agents_password(&self) -> String {
        let line = fs::read_to_string(self.files.agent_folder().join("password")).unwrap();
        line.split_whitespace().nth(1).unwrap().to_owned()
    }

    /// What each password lets a client do at the JVM's only port. See tests/java/Login.java.
    pub fn try_logins(&self, passwords: &[&str]) -> Vec<String> {
        let (classes, port) = (class_path(), self.only_port().port().to_string());
        let mut java = command(Jdk::system().tool("java"));
        java.args(["-XX:TieredStopAtLevel=1", "-cp"]).arg(classes.path()).args(["Login", &port]).args(passwords);
        run(&mut java).lines().map(str::to_owned).collect()
    }

    pub fn jcmd(&self, line: &str) -> String {
        run(command(Jdk::system().tool("jcmd")).arg(self.pid.to_string()).args(line.split(' ')))
    }

    #[track_caller]
    pub fn assert_no_agent_is_left(&mut self) {
        assert_eq!(self.ports(), []);
        assert!(!self.files.agent_folder().exists(), "the agent's folder is left");
        self.assert_unharmed();
    }

    /// See tests/java/AcceptThread.java.
    pub fn lose_accept_thread(&mut self) {
        self.send(&format!("end-accept-thread {}", self.only_port().port()));
        assert_eq!(self.ports(), []);
    }
}
