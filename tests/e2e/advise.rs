//! `jvmtap advise`.
