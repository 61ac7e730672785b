//! Compiles the Java sources and lists their classes, so that the binary carries them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=java");
    println!("cargo::rerun-if-env-changed=JAVA_HOME");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for part in ["bridge", "demo"] {
        let classes = out.join(part);
        if classes.exists() {
            fs::remove_dir_all(&classes)?;
        }
        if let Err(cause) = compile(&Path::new("java").join(part), &classes) {
            println!(
                "cargo::error=jvmtap needs a JDK, 17 or newer, to build. Install one, and set JAVA_HOME or put javac on PATH."
            );
            cause.to_string().lines().for_each(|line| println!("cargo::error={line}"));
            return Ok(());
        }
        let entry =
            |class: &PathBuf| format!("({:?}, include_bytes!({class:?})),", class.file_name().unwrap_or_default());
        let entries: String = files_in(&classes.join("jvmtap"))?.iter().map(entry).collect();
        fs::write(out.join(format!("{part}.rs")), format!("&[{entries}]"))?;
    }
    Ok(())
}

fn compile(sources: &Path, classes: &Path) -> io::Result<()> {
    let javac = env::var_os("JAVA_HOME").map_or_else(|| "javac".into(), |home| Path::new(&home).join("bin/javac"));
    // Inline concatenation keeps the method handle machinery, and its memory, out of the embedded JVM.
    let output = Command::new(&javac)
        .args(["--release", "11", "-encoding", "UTF-8", "-XDstringConcat=inline", "-d"])
        .arg(classes)
        .args(files_in(sources)?)
        .output()
        .map_err(|error| io::Error::other(format!("cannot run {}: {error}", javac.display())))?;
    if output.status.success() { Ok(()) } else { Err(io::Error::other(String::from_utf8_lossy(&output.stderr))) }
}

fn files_in(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}
