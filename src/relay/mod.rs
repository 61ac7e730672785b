//! OTLP in, overlap attributes added, OTLP out. It stores nothing: a request is answered with the collector's answer.

#[cfg(test)]
pub mod allocation_tests;
mod annotate;
mod grpc;
mod http;
mod identify;
mod intake;
pub mod json;
mod requests;
pub mod spans;
pub mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::post;
use bytes::Bytes;

use self::annotate::{Annotated, Survey};
use self::intake::Intake;
use crate::observer::Fleet;
use crate::otlp::budget::{self, BUDGET_BYTES, Budget};
use crate::otlp::refusal::Refusal;
use crate::otlp::upstream::Upstream;
use crate::otlp::{Destination, Protocol, SharedTraffic, Signal, offload};

/// The most bytes that are gone through on the runtime itself, which takes about a millisecond. Handing a usual batch
/// to another thread would cost more than it saves.
const MAX_INLINE_BYTES: usize = 512 << 10;

/// What became of a request.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum Outcome {
    Forwarded,
    Retryable,
    Refused,
}

impl Outcome {
    fn of(refusal: &Refusal) -> Self {
        if refusal.is_retryable() { Self::Retryable } else { Self::Refused }
    }
}

pub struct Relay {
    upstreams: BTreeMap<Signal, Arc<Upstream>>,
    fleet: Arc<Fleet>,
    traffic: SharedTraffic,
    intake: Intake,
}

impl Relay {
    pub fn new(destinations: BTreeMap<Signal, Destination>, fleet: Arc<Fleet>, traffic: SharedTraffic) -> Arc<Self> {
        budget::return_freed_memory();
        let budget = Budget::new(BUDGET_BYTES);
        let upstream = |(signal, destination)| (signal, Upstream::new(signal, destination, budget.clone()));
        let upstreams = destinations.into_iter().map(upstream).collect();
        Arc::new(Self { upstreams, fleet, traffic, intake: Intake::new(budget) })
    }

    pub fn routes(self: &Arc<Self>, protocol: Protocol) -> Router {
        let add_route = |router: Router<Arc<Self>>, signal: Signal| {
            let handler =
                move |State(relay): State<Arc<Self>>, request: Request| relay.handle(signal, protocol, request);
            router.route(signal.path(protocol), post(handler))
        };
        let unknown = async move || {
            let refusal = Refusal::new(StatusCode::NOT_FOUND, "the relay takes only OTLP traces, metrics and logs");
            match protocol {
                Protocol::Grpc => grpc::refuse(&refusal),
                Protocol::HttpProtobuf => http::Encoding::Json.refuse(&refusal),
            }
        };
        Signal::ALL.into_iter().fold(Router::new(), add_route).fallback(unknown).with_state(self.clone())
    }

    async fn handle(self: Arc<Self>, signal: Signal, protocol: Protocol, request: Request) -> Response {
        let (outcome, response) = match protocol {
            Protocol::Grpc => grpc::handle(self.clone(), signal, request).await,
            Protocol::HttpProtobuf => http::handle(&self, signal, request).await,
        };
        *self.traffic.lock().relayed_requests.entry([signal.name(), outcome.into()]).or_default() += 1;
        response
    }

    /// Passes on a request in protobuf, and returns the collector's response.
    async fn forward(&self, signal: Signal, message: Bytes) -> Result<Bytes, Refusal> {
        let upstream = self.upstreams.get(&signal).ok_or_else(|| no_endpoint(signal))?;
        let (request, jvms) = (message.clone(), self.fleet.jvms());
        if signal != Signal::Traces {
            offload_if_large(message.len(), move || identify::learn_instance_ids(&request, &jvms)).await?;
            return upstream.send(message).await;
        }
        let survey = offload_if_large(message.len(), move || Survey::of(request, jvms)).await?;
        survey.wait_for_timelines().await;
        let budget = self.intake.budget.clone();
        let Annotated { message: annotated, mut outcomes, requests } =
            offload_if_large(survey.most_bytes(), move || survey.annotate(&budget)).await?;

        let was_annotated = annotated.is_some();
        let mut answer = upstream.send(annotated.unwrap_or_else(|| message.clone())).await;
        // The attributes must not cost the application spans that the collector would have taken.
        if was_annotated && answer.as_ref().is_err_and(|refusal| refusal.http == StatusCode::PAYLOAD_TOO_LARGE) {
            outcomes.give_up();
            answer = upstream.send(message).await;
        }
        if let Some(requests) = requests.filter(|_| !answer.as_ref().is_err_and(Refusal::is_retryable)) {
            requests.deliver();
        }
        let counts = &mut self.traffic.lock().relayed_spans;
        match &answer {
            Ok(_) => outcomes.labelled().for_each(|(outcome, spans)| *counts.entry(outcome).or_default() += spans),
            Err(refusal) if refusal.is_retryable() => {}
            Err(_) => *counts.entry("refused").or_default() += outcomes.total(),
        }
        answer
    }
}

fn no_endpoint(signal: Signal) -> Refusal {
    let message = format!("jvmtap has no usable endpoint for {}; see its log, or set --otlp-endpoint", signal.name());
    Refusal::new(StatusCode::NOT_FOUND, message)
}

/// Runs `work`, whose time grows with `bytes`, where it holds up no other request.
async fn offload_if_large<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    if bytes <= MAX_INLINE_BYTES { work() } else { offload(work).await }
}
