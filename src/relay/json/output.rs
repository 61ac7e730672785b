//! Protobuf that is written within a buffer's capacity.

use serde::de::Error;

use crate::relay::wire;

/// Room for one more key and number, and for the lengths of all the messages that are still open.
const RESERVED_BYTES: usize = 1 << 10;
/// What a buffer needs beyond its content.
pub const MARGIN_BYTES: usize = 2 * RESERVED_BYTES;

pub struct Output<'a> {
    bytes: &'a mut Vec<u8>,
    has_overflowed: bool,
}

impl<'a> Output<'a> {
    pub fn new(bytes: &'a mut Vec<u8>) -> Self {
        Self { bytes, has_overflowed: false }
    }

    pub fn has_overflowed(&self) -> bool {
        self.has_overflowed
    }

    /// The buffer, if it has room for a field with `length` bytes of content.
    pub fn with_room<E: Error>(&mut self, length: usize) -> Result<&mut Vec<u8>, E> {
        self.has_overflowed = self.bytes.len() + length + RESERVED_BYTES > self.bytes.capacity();
        if self.has_overflowed { Err(E::custom("too large")) } else { Ok(self.bytes) }
    }

    /// Writes field `number` with whatever `write` appends as its value.
    pub fn nest<E: Error>(&mut self, number: u32, write: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<(), E> {
        let start = wire::begin(self.with_room(0)?, number);
        write(self)?;
        wire::end(self.bytes, start);
        Ok(())
    }
}
