//! The label `service_name`, for each way in which a service is named and packed.

use std::fs;
use std::path::Path;

use crate::support::{Jdk, Jvm, PROCESS_CPU, Process, Tap, command, run, scratch, unique_tag};

const LAUNCHER: &str = "org.springframework.boot.loader.launch.JarLauncher";

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn assert_names(tag: &str, expected: &[(u32, &str)]) {
    let mut tap = Tap::matching(tag).passive().start();
    let scrape = tap.wait_until("every JVM", |scrape| scrape.count(PROCESS_CPU) == expected.len());
    for &(pid, name) in expected {
        assert_eq!(scrape.of(pid).labels(PROCESS_CPU, "service_name"), [name]);
    }
}

#[test]
fn comes_from_opentelemetry_then_spring_then_the_code() {
    let tag = unique_tag();
    let packed = || Jvm::builder().tag(&tag).jar("shop-1.4.2.jar");
    let by_spring = || packed().env("SPRING_APPLICATION_NAME", "cart");
    let jvms = [
        (by_spring().env("OTEL_SERVICE_NAME", "checkout").start(), "checkout"),
        (by_spring().flags(&["-Dspring.application.name=basket"]).start(), "basket"),
        (by_spring().start(), "cart"),
        (packed().start(), "shop"),
        (Jvm::builder().tag(&tag).start(), "Target"),
    ];
    assert_names(&tag, &jvms.each_ref().map(|(jvm, name)| (jvm.pid, *name)));
}

/// The layout is Spring Boot's, and the launcher only waits.
#[test]
fn is_found_in_a_spring_boot_jar_packed_or_unpacked() {
    let (tag, folder, jdk) = (unique_tag(), scratch(), Jdk::system());
    let (top, unpacked) = (folder.path(), folder.path().join("unpacked"));
    let source = r#"package org.springframework.boot.loader.launch;
        class JarLauncher { public static void main(String[] a) throws Exception { System.out.println("ready"); System.in.read(); } }"#;
    write(&top.join("JarLauncher.java"), source);
    run(command(jdk.tool("javac")).current_dir(top).args(["-d", "unpacked", "JarLauncher.java"]));
    write(&unpacked.join("META-INF/MANIFEST.MF"), &format!("Main-Class: {LAUNCHER}\nStart-Class: com.acme.Shop\n"));
    let pack = |jar: &str| {
        run(command(jdk.tool("jar")).current_dir(&unpacked).args(["cfm", jar, "META-INF/MANIFEST.MF", "."]));
    };
    pack("../app.jar");
    let settings = unpacked.join("BOOT-INF/classes/application.yml");
    write(&settings, "\u{feff}spring:\r\n  application:\r\n    name: ${APP_NAME:shop}\r\n");
    pack("../store-1.0.jar");
    fs::remove_file(settings).unwrap();
    write(
        &top.join("overridden/config/application.properties"),
        "app.name=outlet\nspring.application.name=${app.name:unnamed}",
    );
    write(&top.join("elsewhere.yaml"), "spring.application.name: moved");

    let start = |directory: &Path, arguments: &[&str]| {
        let mut java =
            Process::spawn("the JVM", command(jdk.tool("java")).current_dir(directory).args(arguments).arg(&tag));
        java.wait_for("main to run", |process| process.stdout().contains("ready").then_some(()));
        java
    };
    let jvms = [
        (start(top, &["-jar", "store-1.0.jar"]), "shop"),
        (start(top, &["-jar", "store-1.0.jar", "--spring.application.name=given"]), "given"),
        (start(&top.join("overridden"), &["-jar", "../store-1.0.jar"]), "outlet"),
        (start(top, &["-jar", "store-1.0.jar", "--spring.config.location=optional:file:elsewhere.yaml"]), "moved"),
        (start(top, &["-jar", "app.jar"]), "com.acme.Shop"),
        (start(&unpacked, &[LAUNCHER]), "com.acme.Shop"),
    ];
    assert_names(&tag, &jvms.each_ref().map(|(jvm, name)| (jvm.pid_of("java"), *name)));
}
