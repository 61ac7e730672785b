//! `jvmtap classes`.
