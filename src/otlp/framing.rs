//! gRPC's message frame, and gzip within a limit.

use std::io::Read;

use bytes::{Buf, Bytes};
use flate2::Compression;
use flate2::bufread::{GzEncoder, MultiGzDecoder};

use super::refusal::Refusal;

pub const FRAME_HEADER_BYTES: usize = 5;

pub fn gzip(message: &[u8]) -> Bytes {
    let mut packed = Vec::new();
    GzEncoder::new(message, Compression::fast())
        .read_to_end(&mut packed)
        .expect("memory is read and written without error");
    packed.into()
}

pub fn gunzip(packed: &[u8], limit: usize) -> Result<Bytes, Refusal> {
    let mut message = Vec::new();
    let read = MultiGzDecoder::new(packed).take(limit as u64 + 1).read_to_end(&mut message);
    if read.map_err(|error| Refusal::malformed(format!("bad gzip: {error}")))? > limit {
        return Err(Refusal::too_large(limit));
    }
    Ok(message.into())
}

pub fn frame(message: &[u8], compressed: bool) -> Bytes {
    [&[u8::from(compressed)], &(message.len() as u32).to_be_bytes()[..], message].concat().into()
}

/// The one message of a unary call, and whether it is compressed.
pub fn unframe(mut body: Bytes) -> Result<(Bytes, bool), Refusal> {
    match (body.try_get_u8(), body.try_get_u32()) {
        (Ok(flag @ (0 | 1)), Ok(length)) if length as usize == body.len() => Ok((body, flag == 1)),
        _ => Err(Refusal::malformed("the body is not exactly one gRPC message")),
    }
}
