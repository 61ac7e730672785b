//! Logs, as text or JSON, on standard error.

use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};

use crate::config::{LogFormat, LogLevel, Settings};

/// How many lines may wait for a slow reader. Later ones are dropped.
const QUEUED_LINES: usize = 1024;

/// Starts a daemon's log. A thread of its own writes it, so that a reader that is slow or has gone neither holds up
/// nor ends any work. Dropping the result flushes the log.
pub fn start(settings: &Settings) -> WorkerGuard {
    let level = match settings.log_level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let queue = NonBlockingBuilder::default().buffered_lines_limit(QUEUED_LINES).thread_name("log");
    let (writer, flush) = queue.finish(std::io::stderr());
    let logger = tracing_subscriber::fmt().with_writer(writer).with_max_level(level).with_target(false);
    match settings.log_format {
        LogFormat::Text => logger.init(),
        LogFormat::Json => logger.json().flatten_event(true).with_span_list(false).init(),
    }
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    flush
}

/// Starts a command's log: only warnings, and without time stamps.
pub fn start_for_person() {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .with_max_level(Level::WARN)
        .with_target(false)
        .without_time()
        .init();
}
