//! The embedded JVM: found and loaded at run time, once, when the first target needs it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{OnceLock, mpsc};

use anyhow::{Context, anyhow, ensure};
use jni::objects::{JClass, JClassLoader, JString};
use jni::refs::Global;
use jni::strings::JNIStr;
use jni::{InitArgsBuilder, JValue, JavaVM, jni_sig, jni_str};
use serde::de::DeserializeOwned;

use crate::discovery::target::{EMBEDDED_JVM_THREAD, TRIAL_JVM_OPTION};
use crate::model::status::{Problem, Reason};

const CLASSES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/bridge.rs"));
const OPTION_VARIABLES: [&str; 3] = ["JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS"];
const OPTIONS: &[&str] = &[
    "-Xrs",
    "-XX:+UseSerialGC",
    "-Xms4m",
    "-Xmx96m",
    "-Xmn2m",
    "-Xss512k",
    "-XX:TieredStopAtLevel=1",
    "-XX:ReservedCodeCacheSize=16m",
    "-XX:-UsePerfData",
    "-XX:+DisableAttachMechanism",
    "-XX:+DisplayVMOutputToStderr",
    // Its housekeeping threads would wake several times a second. Not every release has both flags.
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:GuaranteedSafepointInterval=60000",
    "-XX:AsyncDeflationInterval=60000",
    "-Dsun.rmi.transport.tcp.responseTimeout=10000",
    "-Dsun.rmi.transport.tcp.handshakeTimeout=10000",
    // Longer than a poll's interval: each new socket would cost the target a thread.
    "-Dsun.rmi.transport.connectionTimeout=900000",
    // RMI keeps a thread for a dead target until three goodbyes have failed, by default minutes apart.
    "-Dsun.rmi.dgc.cleanInterval=1000",
];

/// Takes the variables that hold JVM options out of the environment, and returns them for child processes.
/// They are meant for applications: an agent or a collector named there would break the embedded JVM.
///
/// Panics if the process has a second thread.
#[allow(unsafe_code)]
pub fn take_option_variables() -> Vec<(&'static str, OsString)> {
    let set: Vec<_> = OPTION_VARIABLES.iter().filter_map(|&name| Some((name, std::env::var_os(name)?))).collect();
    for (name, _) in &set {
        assert!(
            std::fs::read_dir("/proc/self/task").is_ok_and(|tasks| tasks.count() == 1),
            "must run before any thread starts"
        );
        // SAFETY: the process has one thread, so nothing reads the environment meanwhile.
        unsafe { std::env::remove_var(name) };
    }
    set
}

/// jvmtap's own Java runtime. A target's runtime is never loaded: it is not trusted.
#[derive(Clone, Debug)]
pub struct JavaHome(PathBuf);

impl JavaHome {
    pub fn find(configured: Option<&Path>) -> Result<Self, Problem> {
        let on_path = || Some(which::which("java").ok()?.canonicalize().ok()?.ancestors().nth(2)?.to_owned());
        let from_variable = || std::env::var_os("JAVA_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let candidates: Vec<PathBuf> = match configured {
            Some(home) => vec![home.to_owned()],
            // Where the applications run on JDK 8, JAVA_HOME names that, which is too old to embed.
            None => from_variable().into_iter().chain(on_path()).collect(),
        };
        let tried: Vec<_> = candidates.iter().map(|home| home.display().to_string()).collect();
        candidates.into_iter().map(Self).find(|home| home.libjvm().is_file()).ok_or_else(|| {
            Reason::NoJavaRuntime.because(match tried.is_empty() {
                true => "no libjvm: JAVA_HOME is not set and java is not on PATH".to_owned(),
                false => format!("there is no lib/server/libjvm.so in {}", tried.join(" or ")),
            })
        })
    }

    pub fn java(&self) -> PathBuf {
        self.0.join("bin/java")
    }

    pub fn try_out(&self) -> Result<(), Problem> {
        self.trial_start().map_err(|error| Reason::NoJavaRuntime.because(format!("{error:#}")))
    }

    /// A JVM that fails to start ends its process, so the same start is first tried in a child.
    fn trial_start(&self) -> anyhow::Result<()> {
        let trial = Command::new(self.java())
            .args(OPTIONS)
            .args([TRIAL_JVM_OPTION, "--add-modules=java.management.rmi", "-version"])
            .stdin(Stdio::null())
            .output()
            .with_context(|| format!("cannot run {}", self.java().display()))?;
        ensure!(
            trial.status.success(),
            "{}",
            String::from_utf8_lossy(&[trial.stderr, trial.stdout].concat()).replace('\n', " ")
        );

        Ok(())
    }

    fn libjvm(&self) -> PathBuf {
        self.0.join("lib/server/libjvm.so")
    }
}

pub struct Bridge {
    vm: JavaVM,
    class: Global<JClass<'static>>,
}

impl Bridge {
    /// A process can hold one JVM, ever, so a failure is final too.
    pub fn get(home: &JavaHome) -> Result<&'static Self, Problem> {
        static BRIDGE: OnceLock<Result<Bridge, Problem>> = OnceLock::new();
        let start = || {
            Self::start_on_own_thread(home.clone()).map_err(|error| Reason::NoJavaRuntime.because(format!("{error:#}")))
        };
        BRIDGE.get_or_init(start).as_ref().map_err(Clone::clone)
    }

    pub fn call<T: DeserializeOwned>(&self, request: &str) -> anyhow::Result<T> {
        let reply = self.vm.attach_current_thread(|env| -> jni::errors::Result<String> {
            let request = JString::from_str(env, request)?;
            let signature = jni_sig!("(Ljava/lang/String;)Ljava/lang/String;");
            let reply =
                env.call_static_method(&self.class, jni_str!("call"), signature, &[JValue::from(&request)])?.l()?;
            env.cast_local::<JString>(reply)?.try_to_string(env)
        })?;
        serde_json::from_str::<Result<T, String>>(&reply)
            .context("unexpected reply")?
            .map_err(|message| anyhow!(message))
    }

    fn start_on_own_thread(home: JavaHome) -> anyhow::Result<Self> {
        let (sender, receiver) = mpsc::channel();
        std::thread::Builder::new().name(EMBEDDED_JVM_THREAD.into()).spawn(move || {
            sender.send(Self::start(&home)).ok();
            loop {
                std::thread::park();
            }
        })?;
        receiver.recv()?
    }

    fn start(home: &JavaHome) -> anyhow::Result<Self> {
        home.trial_start()?;
        let arguments =
            OPTIONS.iter().fold(InitArgsBuilder::new(), |builder, &option| builder.option(option)).build()?;
        let vm = JavaVM::with_libjvm(arguments, || Ok(home.libjvm()))?;
        let class = vm.attach_current_thread(|env| -> anyhow::Result<_> {
            let loader = JClassLoader::get_system_class_loader(env)?;
            let mut entry_point = None;
            for (file, bytes) in CLASSES {
                let class = env.define_class(None::<&JNIStr>, &loader, bytes)?;
                if *file == "Bridge.class" {
                    entry_point = Some(env.new_global_ref(class)?);
                }
            }
            entry_point.context("the binary lacks the bridge")
        })?;
        Ok(Self { vm, class })
    }
}
