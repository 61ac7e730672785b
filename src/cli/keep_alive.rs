//! `jvmtap keep-alive`: a parent that outlives the daemon, because a container that ends makes its pod unready.

use std::ffi::OsString;
use std::io;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::time::{sleep, timeout};
use tracing::{error, warn};

use super::JavaVariables;

const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(60);
/// More than the daemon takes to flush, and less than a pod's default grace period.
const TIME_TO_STOP: Duration = Duration::from_secs(20);

pub fn run(arguments: &[OsString], java_variables: JavaVariables) -> anyhow::Result<()> {
    let mut daemon = Command::new(std::env::current_exe()?);
    daemon.args(arguments).envs(java_variables);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(keep_alive(daemon))
}

async fn keep_alive(mut daemon: Command) -> anyhow::Result<()> {
    let mut exits = signal(SignalKind::child())?;
    let mut stop = std::pin::pin!(crate::stop::signals()?);
    let mut rest = Duration::ZERO;
    loop {
        let started = Instant::now();
        let outcome = match daemon.spawn() {
            Ok(mut child) => tokio::select! {
                status = wait(&mut child, &mut exits) => status,
                () = &mut stop => return end(child, &mut exits).await,
            },
            Err(error) => Err(error),
        };
        rest = next_rest(rest, started.elapsed());
        let cause = outcome.map_or_else(|error| error.to_string(), |status| status.to_string());
        error!("the daemon ended ({cause}); starting it again in {rest:?}");
        tokio::select! {
            () = sleep(rest) => (),
            () = &mut stop => return Ok(()),
        }
    }
}

async fn wait(child: &mut Child, exits: &mut unix::Signal) -> io::Result<ExitStatus> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        exits.recv().await;
    }
}

async fn end(mut child: Child, exits: &mut unix::Signal) -> anyhow::Result<()> {
    kill_process(Pid::from_child(&child), Signal::TERM)?;
    if timeout(TIME_TO_STOP, wait(&mut child, exits)).await.is_err() {
        warn!("the daemon did not stop within {TIME_TO_STOP:?}, and is killed");
        child.kill()?;
    }
    Ok(())
}

fn next_rest(last: Duration, ran_for: Duration) -> Duration {
    if ran_for > LONGEST_REST { SHORTEST_REST } else { (2 * last).clamp(SHORTEST_REST, LONGEST_REST) }
}

#[test]
fn rests_double_up_to_a_limit_until_a_run_lasts() {
    let rests = std::iter::successors(Some(Duration::ZERO), |&last| Some(next_rest(last, Duration::ZERO)));
    assert!(rests.map(|rest| rest.as_secs()).take(9).eq([0, 1, 2, 4, 8, 16, 32, 60, 60]));
    assert_eq!(next_rest(LONGEST_REST, 2 * LONGEST_REST), SHORTEST_REST);
}
