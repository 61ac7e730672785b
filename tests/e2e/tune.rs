//! `jvmtap tune`.
