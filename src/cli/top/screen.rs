//! The layout of `jvmtap top`.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length, Max};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Paragraph, RenderDirection, Row, Sparkline, Table, TableState, Wrap};

use super::{HEADINGS, WIDTHS, cells, remarks};
use crate::model::history::Rates;
use crate::text::Text;
use crate::view::{self, Overview};

const NAME_WIDTH: u16 = 16;

fn framed(title: String) -> Block<'static> {
    Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(Style::new().dark_gray())
        .title(format!(" {title} ").reset().bold())
}

pub fn draw(frame: &mut Frame<'_>, jvms: &[Overview], chosen: usize, advice: &str) {
    let Some(jvm) = jvms.get(chosen) else {
        let text = format!("No JVM found yet. {advice}. Press q to quit.");
        return frame.render_widget(Paragraph::new(text).wrap(Wrap { trim: true }), frame.area());
    };
    let remarks = remarks(jvm);
    let remark_rows = remarks
        .iter()
        .map(|remark| (remark.len() as u16).div_ceil(frame.area().width.max(1)) + 1)
        .sum::<u16>()
        .saturating_sub(1);
    let layout =
        Layout::vertical([Max(jvms.len().min(12) as u16 + 3), Length(6), Fill(1), Max(remark_rows.min(6)), Length(1)]);
    let [list, charts, busiest, notes, keys] = layout.areas(frame.area());
    let halves = |area: Rect| Layout::horizontal([Fill(1), Fill(1)]).areas::<2>(area);

    draw_list(frame, list, jvms, chosen);
    let [left, right] = halves(charts);
    draw_chart(frame, left, "GC share", Color::LightRed, jvm, Rates::gc_share);
    draw_chart(frame, right, "Time paused", Color::Magenta, jvm, Rates::paused_share);
    let [left, right] = halves(busiest);
    draw_busiest(frame, left, "Busiest pools, last second", jvm.pools());
    draw_busiest(frame, right, "Busiest threads, last second", jvm.threads());
    frame.render_widget(Paragraph::new(remarks.join("\n")).yellow().wrap(Wrap { trim: true }), notes);
    frame.render_widget(Line::from(" ↑↓ choose a JVM   q quit").dark_gray(), keys);
}

/// The name comes second, and a narrow terminal loses columns from the right.
fn draw_list(frame: &mut Frame<'_>, area: Rect, jvms: &[Overview], chosen: usize) {
    let fitting = (1..=WIDTHS.len())
        .rev()
        .find(|&count| WIDTHS[..count].iter().map(|width| width + 1).sum::<u16>() + NAME_WIDTH + 2 <= area.width);
    let count = fitting.unwrap_or(2);
    let row = |cells: [String; 11]| {
        let mut lines: Vec<_> = cells[..count].iter().map(|cell| Line::from(cell.clone()).right_aligned()).collect();
        lines.insert(1, Line::from(cells[10].clone()));
        Row::new(lines)
    };
    let mut widths: Vec<_> = WIDTHS[..count].iter().map(|&width| Length(width)).collect();
    widths.insert(1, Fill(1));
    let table = Table::new(jvms.iter().map(|jvm| row(cells(jvm))), widths)
        .header(row(HEADINGS.map(str::to_owned)).dark_gray())
        .row_highlight_style(Style::new().reversed())
        .block(framed("JVMs: CPU in cores, over the last 10 s".into()));
    frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(chosen));
}

fn draw_chart(
    frame: &mut Frame<'_>,
    area: Rect,
    title: &str,
    colour: Color,
    jvm: &Overview,
    share: fn(&Rates) -> Option<f64>,
) {
    let shares: Vec<_> = jvm.series.iter().rev().take(area.width.saturating_sub(2).into()).map(share).collect();
    let peak = shares.iter().flatten().copied().reduce(f64::max);
    let chart = Sparkline::default()
        .data(shares.iter().map(|share| share.map(|share| (share * 1e4) as u64)))
        .direction(RenderDirection::RightToLeft)
        .style(colour)
        .block(framed(format!("{title}, peak {}", view::percent(peak))));
    frame.render_widget(chart, area);
}

fn draw_busiest(frame: &mut Frame<'_>, area: Rect, title: &str, busiest: &[(Text, f64)]) {
    let most = busiest.first().map_or(1.0, |(_, cores)| *cores);
    let row = |(name, cores): &(Text, f64)| {
        Row::new([
            Line::from(name.to_string()),
            Line::from(view::cores(Some(*cores))),
            Line::from("■".repeat((cores / most * 8.0).round() as usize)).cyan(),
        ])
    };
    frame.render_widget(
        Table::new(busiest.iter().map(row), [Fill(1), Length(6), Length(8)])
            .block(framed(format!("{title} now, in cores"))),
        area,
    );
}
