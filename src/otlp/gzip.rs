//! Gzip, into memory that is counted.

use std::io::Read;

use bytes::Bytes;
use flate2::Compression;
use flate2::bufread::{GzEncoder, MultiGzDecoder};

use super::budget::{BUDGET_BYTES, Budget};
use super::refusal::Refusal;

const CHUNK_BYTES: usize = 32 << 10;
/// The quickest level that fits its codes to the data. Level 1 uses fixed ones, and compresses far less.
const LEVEL: Compression = Compression::new(2);

pub fn compress(message: &[u8], budget: &Budget) -> Result<Bytes, Refusal> {
    read_all(GzEncoder::new(message, LEVEL), BUDGET_BYTES, budget)
}

pub fn decompress(packed: &[u8], limit: usize, budget: &Budget) -> Result<Bytes, Refusal> {
    read_all(MultiGzDecoder::new(packed), limit, budget)
}

fn read_all(mut source: impl Read, limit: usize, budget: &Budget) -> Result<Bytes, Refusal> {
    let (mut buffer, mut chunk) = (budget.buffer(0)?, [0; CHUNK_BYTES]);
    loop {
        match source.read(&mut chunk).map_err(|error| Refusal::malformed(format!("bad gzip: {error}")))? {
            0 => return Ok(buffer.freeze()),
            length => buffer.append(&chunk[..length], limit)?,
        }
    }
}
