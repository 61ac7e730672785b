fn main() -> std::process::ExitCode {
    jvmtap::main()
}
