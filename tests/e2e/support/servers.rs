//! Real servers from the test tools. Each function gives `None` after a skip note.

use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;

use tempfile::TempDir;

use super::{Jdk, Process, command, free_port, needs, run, scratch, wait_until};

pub struct Server {
    pub pid: u32,
    pub port: u16,
    process: Process,
    _folder: TempDir,
}

impl Server {
    /// A broker with 20 partitions.
    pub fn kafka(flags: &[&str]) -> Option<Self> {
        let port = free_port();
        let arguments = [port, free_port(), 20].map(|number| number.to_string());
        let arguments = [&["-Xmx512m"], flags, &["Broker"], &arguments.each_ref().map(String::as_str)].concat();
        Some(Self { port, ..Self::compiled(Jdk::system(), "Broker", &[needs::library("kafka")?], &arguments) })
    }

    /// tests/servers/Shop.java, with two carriers for its virtual threads.
    pub fn shop(trouble: &str) -> Option<Self> {
        let arguments = ["-Xmx128m", "-Djdk.virtualThreadScheduler.parallelism=2", "Shop", trouble];
        Some(Self::compiled(&needs::jdk("21")?, "Shop", &[needs::library("hikari")?], &arguments))
    }

    /// tests/servers/Storefront.java with 50 request threads, under the OpenTelemetry agent.
    pub fn storefront(tag: &str, otlp_url: &str, per_second: u32) -> Option<Self> {
        let (agent, tomcat) = (needs::library("opentelemetry-javaagent.jar")?, needs::library("tomcat")?);
        let home = tomcat.join("usr/share/tomcat10");
        let line = format!(
            "-Xmx256m -Dtag={tag} -javaagent:{} -Dotel.exporter.otlp.endpoint={otlp_url} -Dotel.metrics.exporter=none \
            Storefront 50 {per_second}",
            agent.display()
        );
        let arguments = Vec::from_iter(line.split(' '));
        Some(Self::compiled(&needs::jdk("21")?, "Storefront", &[home.join("lib"), home.join("bin")], &arguments))
    }

    /// Sends a line, and returns the line that answers it.
    pub fn ask(&mut self, line: &str) -> String {
        let printed = self.process.stdout().len();
        self.process.write_line(line);
        self.process.wait_for("an answer", |process| Some(process.stdout()[printed..].strip_suffix('\n')?.to_owned()))
    }

    fn compiled(jdk: &Jdk, class: &str, jar_folders: &[PathBuf], arguments: &[&str]) -> Self {
        let jars = String::from_iter(jar_folders.iter().map(|folder| format!(":{}/*", folder.display())));
        let (folder, class_path) = (scratch(), format!(".{jars}"));
        let source = format!("{}/tests/servers/{class}.java", env!("CARGO_MANIFEST_DIR"));
        let mut javac = command(jdk.tool("javac"));
        run(javac.current_dir(&folder).args(["-Xlint:all,-path", "-Werror", "-cp", &class_path, "-d", ".", &source]));
        let mut java = command(jdk.tool("java"));
        java.current_dir(&folder).args(["-XX:TieredStopAtLevel=1", "-cp", &class_path]).args(arguments);
        let mut process = Process::spawn(class, &mut java);
        process.wait_for("its start", |process| process.stdout().contains("ready\n").then_some(()));
        Self { pid: process.pid_of("java"), port: 0, process, _folder: folder }
    }

    /// With no application, so that it answers 404.
    pub fn tomcat(flags: &[&str]) -> Option<Self> {
        let home = needs::library("tomcat")?.join("usr/share/tomcat10").display().to_string();
        let (base, port) = (scratch(), free_port());
        for folder in ["conf", "webapps/ROOT", "temp"] {
            fs::create_dir_all(base.path().join(folder)).unwrap();
        }
        let server = format!(
            r#"<Server port="-1"><Service name="Catalina"><Connector address="127.0.0.1" port="{port}"/>
            <Engine name="Catalina" defaultHost="localhost"><Host name="localhost" appBase="webapps"/></Engine></Service></Server>"#
        );
        fs::write(base.path().join("conf/server.xml"), server).unwrap();
        let mut java = command(Jdk::system().tool("java"));
        java.args(["-Xmx256m", "-XX:TieredStopAtLevel=1", "-cp", &format!("{home}/bin/*:{home}/lib/*")]).args(flags);
        java.args([format!("-Dcatalina.home={home}"), format!("-Dcatalina.base={}", base.path().display())]);
        let mut process = Process::spawn("Tomcat", java.args(["org.apache.catalina.startup.Bootstrap", "start"]));
        process.wait_for("its start", |process| process.stderr().contains("Server startup in").then_some(()));
        wait_until("its port", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Some(Self { pid: process.pid_of("java"), port, process, _folder: base })
    }
}
