//! A profile as a flame graph: plain SVG with no script, where hovering shows a frame's full name.

use maud::html;

use super::profile::Weight;
use crate::model::profile::Profile;
use crate::model::{class_name, seconds};
use crate::size;
use crate::text::Text;

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const ROW: usize = 17;
const HEADER: usize = 40;
const CHAR_WIDTH: f64 = 7.3;

struct Block<'a> {
    name: &'a Text,
    depth: usize,
    start: u64,
    amount: u64,
}

/// Stacks are sorted, so a frame that continues the previous stack's widens its block.
fn blocks(profile: &Profile) -> Vec<Block<'_>> {
    let (mut blocks, mut open): (Vec<Block<'_>>, Vec<usize>) = Default::default();
    let mut start = 0;
    for (stack, &amount) in &profile.stacks {
        open.truncate(open.iter().zip(stack).take_while(|&(&block, frame)| blocks[block].name == frame).count());
        for (depth, name) in stack.iter().enumerate().skip(open.len()) {
            open.push(blocks.len());
            blocks.push(Block { name, depth, start, amount: 0 });
        }
        open.iter().for_each(|&block| blocks[block].amount += amount);
        start += amount;
    }
    blocks
}

/// Pools are grey, the JDK's frames are yellow, and the application's are orange.
fn colour(block: &Block<'_>) -> String {
    let shade = block.name.bytes().fold(0u8, u8::wrapping_add) % 12;
    let is_jdk = class_name::is_jdk(block.name);
    let (hue, saturation) = if block.depth == 0 {
        (210, 12)
    } else if is_jdk {
        (44, 85)
    } else {
        (20, 90)
    };
    format!("hsl({},{saturation}%,{}%)", hue + shade, 64 + shade)
}

/// The end of a name says most: the class and the method.
fn label(name: &str, width: f64) -> String {
    let (room, length) = (((width - 6.0) / CHAR_WIDTH) as usize, name.chars().count());
    match room {
        _ if length <= room => name.to_owned(),
        0..4 => String::new(),
        _ => ['…'].into_iter().chain(name.chars().skip(length - room + 1)).collect(),
    }
}

pub fn svg(profile: &Profile, weight: Weight, title: &str) -> String {
    let in_words = |amount: u64| match weight {
        Weight::Cpu => format!("{:.2} s", seconds(amount)),
        Weight::Bytes => size::precisely(amount as f64),
    };
    let total = profile.total().max(1) as f64;
    let scale = |amount: u64| amount as f64 / total * (WIDTH - 2.0 * MARGIN);
    let mut blocks = blocks(profile);
    blocks.retain(|block| scale(block.amount) >= 0.2);
    let rows = blocks.iter().map(|block| block.depth + 1).max().unwrap_or(0);
    let height = HEADER + rows * ROW + MARGIN as usize;
    let graph = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (WIDTH) " " (height) } font-family="monospace" font-size="12" {
            rect width="100%" height="100%" fill="#fff" {}
            text x=(MARGIN) y="24" font-size="15" { (title) }
            @for block in &blocks {
                @let (x, y, width) = (MARGIN + scale(block.start), HEADER + (rows - 1 - block.depth) * ROW, scale(block.amount));
                g {
                    title { (block.name) (format!(" ({}, {:.1}%)", in_words(block.amount), 100.0 * block.amount as f64 / total)) }
                    rect x=(format!("{x:.1}")) y=(y) width=(format!("{width:.1}")) height=(ROW - 1) rx="2" fill=(colour(block)) stroke="#fff" stroke-width="0.5" {}
                    text x=(format!("{:.1}", x + 3.0)) y=(y + 12) { (label(block.name, width)) }
                }
            }
        }
    };
    // Names are already free of the other characters that XML forbids.
    graph.into_string().replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}") + "\n"
}
