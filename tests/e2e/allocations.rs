//! `jvmtap allocations`.
