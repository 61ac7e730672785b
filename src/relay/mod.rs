//! OTLP in, overlap attributes added, OTLP out. It stores nothing: a request is answered with the collector's answer.

mod annotate;
mod identify;
mod intake;
pub mod json;
pub mod spans;
pub mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::routing::post;
use bytes::Bytes;

use self::intake::{Encoding, Intake};
use crate::observer::Fleet;
use crate::otlp::refusal::Refusal;
use crate::otlp::upstream::Upstream;
use crate::otlp::{Protocol, SharedTraffic, Signal};

pub struct Relay {
    upstreams: BTreeMap<Signal, Arc<Upstream>>,
    fleet: Arc<Fleet>,
    traffic: SharedTraffic,
    intake: Intake,
}

impl Relay {
    pub fn new(upstreams: BTreeMap<Signal, Arc<Upstream>>, fleet: Arc<Fleet>, traffic: SharedTraffic) -> Arc<Self> {
        Arc::new(Self { upstreams, fleet, traffic, intake: Intake::default() })
    }

    pub fn routes(self: &Arc<Self>, protocol: Protocol) -> Router {
        let add_route = |router: Router<Arc<Self>>, signal: Signal| {
            let handler = async move |State(relay): State<Arc<Self>>, headers: HeaderMap, body: Body| {
                relay.handle(signal, protocol, &headers, body).await
            };
            router.route(signal.path(protocol), post(handler))
        };
        let unknown = async move || {
            let refusal = Refusal::new(StatusCode::NOT_FOUND, "the relay takes only OTLP traces, metrics and logs");
            if protocol == Protocol::Grpc { Encoding::Grpc } else { Encoding::Json }.refuse(&refusal)
        };
        Signal::ALL.into_iter().fold(Router::new(), add_route).fallback(unknown).with_state(self.clone())
    }

    async fn handle(&self, signal: Signal, protocol: Protocol, headers: &HeaderMap, mut body: Body) -> Response {
        let (encoding, answer) = match Encoding::of(protocol, headers) {
            Ok(encoding) => (encoding, self.forward(signal, encoding, headers, &mut body).await),
            Err(refusal) => (Encoding::Json, Err(refusal)),
        };
        if answer.is_err() && protocol == Protocol::HttpProtobuf {
            tokio::spawn(intake::discard(body));
        }
        let (outcome, response) = match answer {
            Ok(response) => ("forwarded", encoding.accept(signal, response)),
            Err(refusal) => (if refusal.is_retryable() { "retryable" } else { "refused" }, encoding.refuse(&refusal)),
        };
        *self.traffic.lock().relayed_requests.entry([signal.name(), outcome]).or_default() += 1;
        response
    }

    async fn forward(
        &self,
        signal: Signal,
        encoding: Encoding,
        headers: &HeaderMap,
        body: &mut Body,
    ) -> Result<Bytes, Refusal> {
        let unset = || {
            Refusal::new(
                StatusCode::NOT_FOUND,
                format!("jvmtap has no endpoint for {}; set --otlp-endpoint", signal.name()),
            )
        };
        let upstream = self.upstreams.get(&signal).ok_or_else(unset)?;
        let mut received = self.intake.receive(signal, encoding, headers, body).await?;
        let message = received.message.clone();
        if signal != Signal::Traces {
            wire::children(&message, spans::RESOURCE_GROUPS).try_for_each(|group| group.map(drop))?;
            return upstream.send(message).await;
        }
        let (annotated, mut outcomes) = annotate::annotate(&mut received, &self.fleet).await?;
        let mut answer = upstream.send(annotated.clone().unwrap_or_else(|| message.clone())).await;
        // The attributes must not cost the application spans that the collector would have taken.
        if annotated.is_some() && answer.as_ref().is_err_and(|refusal| refusal.http == StatusCode::PAYLOAD_TOO_LARGE) {
            outcomes.give_up();
            answer = upstream.send(message).await;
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
