//! Reads a request's body within the relay's limits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::otlp::budget::{Budget, Buffer};
use crate::otlp::refusal::Refusal;
use crate::otlp::{Signal, gzip, offload};

/// For a message as it comes, once decompressed, and once converted from JSON.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// Of each signal, so that a collector that is slow with one does not shut out the others.
const MAX_REQUESTS_IN_FLIGHT: usize = 32;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Intake {
    in_flight: BTreeMap<Signal, Arc<Semaphore>>,
    pub budget: Budget,
}

impl Intake {
    pub fn new(budget: Budget) -> Self {
        let in_flight = Signal::ALL.map(|signal| (signal, Arc::new(Semaphore::new(MAX_REQUESTS_IN_FLIGHT))));
        Self { in_flight: in_flight.into(), budget }
    }

    /// Counts a request as in flight until the permit is dropped.
    pub fn admit(&self, signal: Signal) -> Result<OwnedSemaphorePermit, Refusal> {
        let full = |_| Refusal::busy(format!("the relay has {MAX_REQUESTS_IN_FLIGHT} requests in flight; retry"));
        self.in_flight[&signal].clone().try_acquire_owned().map_err(full)
    }

    /// A body of at most `limit` bytes. One that announces its length is refused before any of it is read.
    pub async fn read(&self, body: &mut Body, limit: usize) -> Result<Buffer, Refusal> {
        let announced = usize::try_from(body.size_hint().lower()).ok().filter(|&length| length <= limit);
        let mut buffer = self.budget.buffer(announced.ok_or_else(|| Refusal::too_large(limit))?)?;
        let reading = async {
            while let Some(frame) = body.frame().await {
                buffer.append(&frame.map_err(Refusal::unavailable)?.into_data().unwrap_or_default(), limit)?;
            }
            Ok(buffer)
        };
        let too_slow = |_| Refusal::unavailable("the request's body came too slowly");
        tokio::time::timeout(BODY_TIMEOUT, reading).await.map_err(too_slow)?
    }

    pub async fn decompress(&self, packed: Bytes) -> Result<Bytes, Refusal> {
        let budget = self.budget.clone();
        offload(move || gzip::decompress(&packed, MAX_MESSAGE_BYTES, &budget)).await
    }
}

/// Reads on after an early refusal. Closing on an HTTP/1 client that is still sending gives it a broken pipe in place
/// of the answer, and it would then retry even what can never be accepted.
pub async fn discard(mut body: Body) {
    let reading = async { while let Some(Ok(_)) = body.frame().await {} };
    tokio::time::timeout(BODY_TIMEOUT, reading).await.ok();
}
