//! jvmtap is a program. This library exists for its binary, and its Rust interface is not public.

#[cfg(not(target_os = "linux"))]
compile_error!("jvmtap reads /proc, and runs on Linux only");

mod advice;
mod attach;
mod cli;
mod clock;
mod config;
mod discovery;
mod environment;
mod export;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
#[cfg(test)]
mod generated_docs;
mod health;
mod history;
mod hotspot;
mod incident;
mod jobs;
mod log_limit;
mod model;
mod observer;
mod otlp;
mod problem;
mod relay;
mod routes;
mod size;
mod source;
mod state;
mod stop;
mod target;
mod text;
mod view;
mod web;
mod yaml;

#[doc(hidden)]
pub use cli::main;
