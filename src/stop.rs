//! A flag that ends sleeping threads promptly.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::signal::unix::{SignalKind, signal};

/// Catches SIGINT and SIGTERM from now on, and completes at the first. Call it inside a runtime.
pub fn signals() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

#[derive(Clone, Default)]
pub struct Stop(Arc<(Mutex<bool>, Condvar)>);

impl Stop {
    /// A flag that SIGINT and SIGTERM set, in place of ending the process.
    pub fn on_signals() -> std::io::Result<Self> {
        let (stop, runtime) = (Self::default(), tokio::runtime::Builder::new_current_thread().enable_io().build()?);
        let (signalled, flag) = (runtime.block_on(async { signals() })?, stop.clone());
        std::thread::Builder::new().name("signals".into()).spawn(move || {
            runtime.block_on(signalled);
            flag.set();
        })?;
        Ok(stop)
    }

    pub fn set(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    pub fn is_set(&self) -> bool {
        *self.0.0.lock()
    }

    /// Sleeps for `duration`, and says whether to go on.
    pub fn sleep(&self, duration: Duration) -> bool {
        let mut stopped = self.0.0.lock();
        self.0.1.wait_while_for(&mut stopped, |stopped| !*stopped, duration);
        !*stopped
    }
}
