//! Whether live data keeps growing.

use super::history::{Entry, Total};

/// The least rise from each third of the time to the next, as a part of the room for live data.
const LEAST_RISE: f64 = 0.02;
/// The second rise must be this part of the first. A cache that is filling slows down, and a leak does not.
const LEAST_PACE_KEPT: f64 = 0.4;
/// The seconds that are looked back over, from the longest. A leak may have begun only lately.
const SPANS: [f64; 4] = [f64::INFINITY, 900.0, 240.0, 60.0];

#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub from_bytes: f64,
    pub to_bytes: f64,
    pub seconds: f64,
}

impl Growth {
    pub fn bytes_per_second(&self) -> f64 {
        (self.to_bytes - self.from_bytes) / self.seconds
    }
}

/// Three parts of about equal time. Each begins with the entry that ends the one before.
pub fn thirds(entries: &[Entry]) -> impl Iterator<Item = &[Entry]> {
    let edge = move |third: u8| {
        let length = entries[entries.len() - 1].since(&entries[0], Total::Time) * f64::from(third) / 3.0;
        entries.partition_point(|entry| entry.since(&entries[0], Total::Time) < length).min(entries.len() - 1)
    };
    (0..3).filter(|_| !entries.is_empty()).map(move |third| &entries[edge(third)..=edge(third + 1)])
}

/// The growth of live data, if its lows have risen through three successive parts of some time up to now.
pub fn growth(entries: &[Entry], room_bytes: f64) -> Option<Growth> {
    let last = entries.last()?;
    SPANS.into_iter().find_map(|span| {
        let recent = &entries[entries.partition_point(|entry| last.since(entry, Total::Time) > span)..];
        // The time before the first collection of the old generation shows nothing.
        let first =
            (1..recent.len()).find(|&place| recent[place].since(&recent[place - 1], Total::LiveReadings) > 0.0)?;
        let lows: Vec<Low> = thirds(&recent[first - 1..]).map(low).collect::<Option<_>>()?;
        let [early, middle, late] = lows[..] else { return None };
        let (first_rise, second_rise) = (middle.bytes - early.bytes, late.bytes - middle.bytes);
        let keeps_rising = first_rise.min(second_rise) >= LEAST_RISE * room_bytes
            && second_rise >= first_rise * LEAST_PACE_KEPT
            // Readings include some garbage, and where that varies much, the lows alone can rise by chance.
            && late.bytes > early.median_bytes;
        keeps_rising.then_some(Growth { from_bytes: early.bytes, to_bytes: late.bytes, seconds: late.at - early.at })
    })
}

#[derive(Clone, Copy)]
struct Low {
    at: f64,
    bytes: f64,
    /// Of all the readings that it is the least of.
    median_bytes: f64,
}

/// The least live data that a collection within `part` left. An entry's own figure may be from before its collection,
/// so the entries after it count.
fn low(part: &[Entry]) -> Option<Low> {
    let collected = |pair: &&[Entry]| pair[0].since(&part[0], Total::LiveReadings) > 0.0;
    let reading = |pair: &[Entry]| Some((pair[1].least_live?, pair[0].get(Total::Time)));
    let mut readings: Vec<(u64, f64)> = part.windows(2).filter(collected).filter_map(reading).collect();
    readings.sort_by_key(|&(bytes, _)| bytes);
    let &(bytes, at) = readings.first()?;
    Some(Low { at, bytes: bytes as f64, median_bytes: readings[readings.len() / 2].0 as f64 })
}
