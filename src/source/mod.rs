//! Where readings come from. Each source returns plain data and may fail on its own.

pub mod attach;
pub mod gclog;
pub mod jmx;
pub mod kernel;
pub mod perfdata;
