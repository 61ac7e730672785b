//! OTLP/gRPC towards the application.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use tonic::Status;
use tonic::codec::CompressionEncoding;
use tonic::server::Grpc;

use super::intake::MAX_MESSAGE_BYTES;
use super::{Outcome, Relay};
use crate::otlp::Signal;
use crate::otlp::budget::Share;
use crate::otlp::codec::BytesCodec;
use crate::otlp::refusal::Refusal;

/// A flag that says whether the message is compressed, and its length.
const FRAME_HEADER_BYTES: usize = 5;
const COMPRESSED: u8 = 1;
const PLAIN: u8 = 0;
/// What an answer and its stream hold until the client reads it, which HTTP/2's flow control can put off for ever.
const UNREAD_ANSWER_BYTES: usize = 4 << 10;

pub async fn handle(relay: Arc<Relay>, signal: Signal, request: Request) -> (Outcome, Response) {
    let response = serve(relay, signal, request).await.unwrap_or_else(|refusal| refuse(&refusal));
    // A call that fails has its status in the headers, and one that works has it in the trailers.
    let failure = Status::from_header_map(response.headers());
    (failure.map_or(Outcome::Forwarded, |status| Outcome::of(&Refusal::from_grpc(&status))), response)
}

pub fn refuse(refusal: &Refusal) -> Response {
    refusal.to_grpc().into_http()
}

/// The body is read first, so that its memory is counted before tonic makes a copy.
async fn serve(relay: Arc<Relay>, signal: Signal, request: Request) -> Result<Response, Refusal> {
    let (head, mut body) = request.into_parts();
    let _permit = relay.intake.admit(signal)?;
    let answer_share = relay.intake.budget.take(UNREAD_ANSWER_BYTES)?;
    let mut frame = relay.intake.read(&mut body, FRAME_HEADER_BYTES + MAX_MESSAGE_BYTES).await?;
    if has_more_than_one_message(frame.as_vec()) {
        return Err(Refusal::malformed("a call has one message"));
    }
    // tonic would decompress on the runtime and into memory that is not counted, so it is told that the message is plain.
    let is_gzipped = frame.as_vec().first() == Some(&COMPRESSED);
    if is_gzipped {
        frame.as_vec()[0] = PLAIN;
    }
    let frame = frame.freeze();
    let mut share = Some(relay.intake.budget.take(frame.len())?);
    let export = tower::service_fn(move |request: tonic::Request<Bytes>| {
        let share: Share = share.take().expect("a call has one message");
        export(relay.clone(), signal, share.attach_to(request.into_inner()), is_gzipped)
    });
    let mut grpc =
        Grpc::new(BytesCodec).accept_compressed(CompressionEncoding::Gzip).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let response = grpc.unary(export, Request::from_parts(head, Full::new(frame))).await;
    Ok(response.map(|body| counted_until_sent(body, answer_share)))
}

fn has_more_than_one_message(body: &[u8]) -> bool {
    body.split_first_chunk::<FRAME_HEADER_BYTES>()
        .is_some_and(|([_flag, length @ ..], rest)| rest.len() > u32::from_be_bytes(*length) as usize)
}

/// The share goes with the answer's bytes, since the connection keeps those after it has dropped the body.
fn counted_until_sent(body: tonic::body::Body, share: Share) -> Body {
    let mut share = Some(share);
    Body::new(body.map_frame(move |frame| {
        frame.map_data(|data| match share.take() {
            Some(share) => share.attach_to(data),
            None => data,
        })
    }))
}

async fn export(
    relay: Arc<Relay>,
    signal: Signal,
    mut message: Bytes,
    is_gzipped: bool,
) -> Result<tonic::Response<Bytes>, Status> {
    if is_gzipped {
        message = relay.intake.decompress(message).await.map_err(|refusal| refusal.to_grpc())?;
    }
    relay.forward(signal, message).await.map(tonic::Response::new).map_err(|refusal| refusal.to_grpc())
}
