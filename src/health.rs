//! The tasks that the daemon cannot do without, and cannot start again. `/healthz` fails once one has died.

use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Default)]
pub struct Health {
    dead: Arc<Mutex<Vec<&'static str>>>,
}

impl Health {
    /// Runs `task`, which is meant to last until shutdown. Any end of it counts as its death, a panic included.
    pub fn vital<T: Future>(&self, name: &'static str, task: T) -> impl Future<Output = T::Output> + use<T> {
        let notice = DeathNotice { health: self.clone(), name };
        async move {
            let _notice = notice;
            task.await
        }
    }

    pub fn dead(&self) -> Vec<&'static str> {
        self.dead.lock().clone()
    }
}

struct DeathNotice {
    health: Health,
    name: &'static str,
}

impl Drop for DeathNotice {
    fn drop(&mut self) {
        self.health.dead.lock().push(self.name);
    }
}

#[test]
fn a_task_that_panics_is_dead_and_one_that_runs_is_not() {
    let (health, runtime) = (Health::default(), tokio::runtime::Builder::new_current_thread().build().unwrap());
    runtime.spawn(health.vital("running", std::future::pending::<()>()));
    assert!(runtime.block_on(runtime.spawn(health.vital("broken", async { panic!("as planned") }))).is_err());
    assert_eq!(health.dead(), ["broken"]);
}
