//! The open connections of one port. Idle ones make way for new ones, so that they cannot shut out a probe or a client.

use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::clock;
use crate::log_limit::LogLimit;
use crate::model::Nanos;

const MAX_CONNECTIONS: usize = 256;

pub struct Connections {
    address: SocketAddr,
    open: Vec<Weak<Connection>>,
    log: LogLimit,
}

impl Connections {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, open: Vec::new(), log: LogLimit::default() }
    }

    /// A slot for a new connection. `None` if the port is full and every connection has a request under way.
    pub fn admit(&mut self) -> Option<Arc<Connection>> {
        self.open.retain(|connection| connection.strong_count() > 0);
        if self.open.len() >= MAX_CONNECTIONS {
            if let Some(times) = self.log.count(clock::now()) {
                let address = self.address;
                warn!(
                    times,
                    "{address} is full with {MAX_CONNECTIONS} connections; the longest idle is closed for each new one"
                );
            }
            let idle =
                |(index, connection): (usize, &Weak<Connection>)| Some((connection.upgrade()?.idle_since()?, index));
            let (_, longest_idle) = self.open.iter().enumerate().filter_map(idle).min()?;
            if let Some(connection) = self.open.swap_remove(longest_idle).upgrade() {
                connection.displaced.cancel();
            }
        }
        let activity = Activity { requests_under_way: 0, has_had_request: false, last_active: clock::now() };
        let connection = Arc::new(Connection { activity: Mutex::new(activity), displaced: CancellationToken::new() });
        self.open.push(Arc::downgrade(&connection));
        Some(connection)
    }
}

pub struct Connection {
    activity: Mutex<Activity>,
    displaced: CancellationToken,
}

struct Activity {
    requests_under_way: usize,
    has_had_request: bool,
    last_active: Nanos,
}

impl Connection {
    fn idle_since(&self) -> Option<Nanos> {
        let activity = self.activity.lock();
        (activity.requests_under_way == 0).then_some(activity.last_active)
    }

    /// Counts the connection as busy until `answer` is ready or dropped.
    pub fn answering<T: Future>(self: Arc<Self>, answer: T) -> impl Future<Output = T::Output> {
        let request = RequestUnderWay::on(self);
        async move {
            let _request = request;
            answer.await
        }
    }

    /// Returns when it is to be closed: it has made way for another, or its first request has not come in time.
    pub async fn due_to_close(&self, first_request_timeout: Duration) {
        let is_displaced = tokio::time::timeout(first_request_timeout, self.displaced.cancelled()).await.is_ok();
        let has_had_request = self.activity.lock().has_had_request;
        if has_had_request && !is_displaced {
            self.displaced.cancelled().await;
        }
    }
}

struct RequestUnderWay(Arc<Connection>);

impl RequestUnderWay {
    fn on(connection: Arc<Connection>) -> Self {
        let mut activity = connection.activity.lock();
        activity.requests_under_way += 1;
        activity.has_had_request = true;
        drop(activity);
        Self(connection)
    }
}

impl Drop for RequestUnderWay {
    fn drop(&mut self) {
        let mut activity = self.0.activity.lock();
        activity.requests_under_way -= 1;
        activity.last_active = clock::now();
    }
}

#[test]
fn a_full_port_closes_its_longest_idle_connection_and_never_a_busy_one() {
    let mut connections = Connections::new(([127, 0, 0, 1], 1).into());
    let open: Vec<_> = (0..MAX_CONNECTIONS).map(|_| connections.admit().unwrap()).collect();
    let mut requests = vec![RequestUnderWay::on(open[0].clone())];
    let newest = connections.admit().unwrap();
    let displaced = (0..open.len()).filter(|&index| open[index].displaced.is_cancelled());
    assert_eq!(Vec::from_iter(displaced), [1]);

    requests.extend(open[2..].iter().chain([&newest]).cloned().map(RequestUnderWay::on));
    assert!(connections.admit().is_none());
}
