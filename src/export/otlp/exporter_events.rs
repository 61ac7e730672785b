//! Listens to the span exporter's own log, which is the only place where it tells of a partial success or a retry.

use std::fmt::Debug;

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tracing::field::{Field, Visit};
use tracing::{Dispatch, Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};

use crate::otlp::partial_success::PartialSuccess;

pub enum ExporterEvent {
    Retrying,
    PartialSuccess(PartialSuccess),
}

/// The subscriber to run an export under, and what it hears.
pub fn listen() -> (Dispatch, UnboundedReceiver<ExporterEvent>) {
    let (sender, events) = mpsc::unbounded_channel();
    let exporter_alone = Targets::new().with_target("opentelemetry-otlp", Level::DEBUG);
    (tracing_subscriber::registry().with(Listener(sender)).with(exporter_alone).into(), events)
}

struct Listener(UnboundedSender<ExporterEvent>);

impl<S: Subscriber> Layer<S> for Listener {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let heard = match event.metadata().name() {
            "Export.InProgress.Retrying" | "Export.InProgress.Throttled" => ExporterEvent::Retrying,
            "HttpTraceClient.PartialSuccess" | "TonicTracesClient.PartialSuccess" => {
                let mut partial = PartialSuccess::default();
                event.record(&mut partial);
                ExporterEvent::PartialSuccess(partial)
            }
            _ => return,
        };
        self.0.send(heard).ok();
    }
}

impl Visit for PartialSuccess {
    fn record_i64(&mut self, field: &Field, value: i64) {
        if field.name() == "rejected_spans" {
            self.rejected = value.max(0) as u64;
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "error_message" {
            value.clone_into(&mut self.message);
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}
}
