//! Stacked bars over the last minutes, as inline SVG.

use maud::{Markup, html};

use crate::model::history::{REACH, Rates};
use crate::model::{Nanos, SECOND};

const WIDTH: f64 = 500.0;
const HEIGHT: f64 = 150.0;
const LEFT: f64 = 40.0;
const TOP: f64 = 8.0;
const BASE: f64 = 130.0;

pub fn components(series: &[Rates], now: Nanos) -> Markup {
    chart(series, now, ["part0", "part1", "part2", "part3"], "", |rates| rates.component_cores)
}

pub fn pauses(series: &[Rates], now: Nanos) -> Markup {
    chart(series, now, ["pause"], "%", |rates| Some([rates.paused_share()? * 100.0]))
}

/// The next round number that halves to a round number.
fn ceiling(peak: f64) -> f64 {
    let peak = peak.max(0.02);
    let magnitude = 10f64.powf(peak.log10().floor());
    [1.0, 2.0, 3.0, 4.0, 6.0, 8.0]
        .map(|step| step * magnitude)
        .into_iter()
        .find(|&top| top >= peak)
        .unwrap_or(10.0 * magnitude)
}

fn chart<const N: usize>(
    series: &[Rates],
    now: Nanos,
    classes: [&str; N],
    unit: &str,
    values: impl Fn(&Rates) -> Option<[f64; N]>,
) -> Markup {
    let bars: Vec<(&Rates, [f64; N])> = series.iter().filter_map(|rates| Some((rates, values(rates)?))).collect();
    let top = ceiling(bars.iter().map(|(_, values)| values.iter().sum()).fold(0.0, f64::max));
    // The axis grows a minute at a time, so that a young history is not a sliver.
    let known = series.first().map_or(0, |rates| now.saturating_sub(rates.end - rates.length));
    let minutes = known.min(REACH).div_ceil(60 * SECOND).max(1);
    let x = |time: Nanos| {
        (WIDTH - now.saturating_sub(time) as f64 / (minutes * 60 * SECOND) as f64 * (WIDTH - LEFT)).max(LEFT)
    };
    let y = |value: f64| BASE - value / top * (BASE - TOP);
    let outline = |part: usize| -> String {
        let bar = |(rates, values): &(&Rates, [f64; N])| {
            let (below, left, right) = (values[..part].iter().sum::<f64>(), x(rates.end - rates.length), x(rates.end));
            format!("M{left:.1} {:.1}V{:.1}H{:.1}V{:.1}Z", y(below), y(below + values[part]), right - 0.6, y(below))
        };
        bars.iter().map(bar).collect()
    };
    html! {
        svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" {
            @for value in [0.0, top / 2.0, top] {
                line x1=(LEFT) x2=(WIDTH) y1=(y(value)) y2=(y(value)) {}
                text x=(LEFT - 6.0) y=(y(value) + 4.0) text-anchor="end" { ((value * 1e3).round() / 1e3) (unit) }
            }
            @for (part, class) in classes.iter().enumerate() { path class=(class) d=(outline(part)) {} }
            text x=(LEFT) y=(HEIGHT - 4.0) { (minutes) " min ago" }
            text x=(WIDTH) y=(HEIGHT - 4.0) text-anchor="end" { "now" }
            @if bars.is_empty() { text x=((LEFT + WIDTH) / 2.0) y=(BASE / 3.0) text-anchor="middle" { "not known" } }
        }
    }
}
