//! A run as one HTML file, with no script and no outside request.

use std::fmt::Write;

use quick_xml::escape::escape;

use super::report::{Report, Sample, clock};

const STYLE: &str = "body{max-width:1000px;margin:24px auto;padding:0 16px;font:14px/1.45 system-ui,sans-serif;color:#1b2230}\
    h2{margin:24px 0 4px;font-size:15px}svg{width:100%;overflow:visible}text{font-size:12px;fill:#606a7b}\
    path{fill:#2563c9;fill-opacity:.18;stroke:#2563c9}line{stroke:#d5d9e0}.step{stroke:#c77700;stroke-dasharray:4 3;stroke-width:1.5}\
    table{border-collapse:collapse;width:100%}td,th{padding:2px 12px 2px 0;border-bottom:1px solid #e2e5ea;text-align:left;\
    vertical-align:top}.FAILED{color:#b42318;font-weight:600}";
const TIMELINE_ROWS: usize = 5000;
/// What the scenario itself does, which is marked on each chart.
const STEPS: [&str; 5] = ["Apply", "Scale", "Delete", "Fault", "ControllerCrashed"];
const LEFT: f64 = 60.0;
const WIDTH: f64 = 930.0;
const HEIGHT: f64 = 110.0;

/// How a value gets from one sample to the next.
#[derive(Clone, Copy)]
enum Line {
    Steps,
    Slopes,
}

fn table<const N: usize>(page: &mut String, head: [&str; N], rows: impl Iterator<Item = [String; N]>) {
    _ = write!(page, "<table><tr><th>{}", head.join("<th>"));
    for row in rows {
        page.push_str(if row[0] == "FAILED" { "<tr class=FAILED>" } else { "<tr>" });
        row.iter().for_each(|cell| _ = write!(page, "<td>{}", escape(cell)));
    }
    page.push_str("</table>");
}

impl Report {
    pub fn to_html(&self, description: &str) -> String {
        let summary = &self.summary;
        let mut page = format!(
            "<!doctype html><html lang=en><meta charset=utf-8>\
             <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\
             <title>Fleetwright simulation</title><style>{STYLE}</style><h1>A simulated run that {}</h1><p>{}</p>\
             <p>{} with seed {}: launches {}, terminations {}, evictions {}, cost ${:.4}. Pods waited {:.1} s at the median \
             and {:.1} s at most. Dashed lines mark the scenario's steps.</p>",
            match (self.passed, self.unjudged()) {
                (false, _) => "failed",
                (true, 0) => "passed",
                (true, _) => "did not judge every promise",
            },
            escape(description),
            clock(summary.seconds),
            self.seed,
            summary.launches,
            summary.terminations,
            summary.evictions,
            summary.cost,
            summary.pod_wait_seconds.median,
            summary.pod_wait_seconds.max,
        );
        let pods = summary.mean_pods.max(1.0);
        self.chart(&mut page, "Instances", 0, Line::Steps, |sample| sample.instances as f64);
        self.chart(&mut page, "Dollars an hour", 3, Line::Steps, |sample| sample.price_per_hour.dollars());
        self.chart(&mut page, "Dollars so far", 3, Line::Slopes, |sample| sample.cost);
        self.chart(&mut page, "Pending pods", 0, Line::Steps, |sample| sample.pending_pods as f64);
        self.chart(&mut page, "Pod-seconds of waiting so far", 0, Line::Slopes, |sample| sample.waited);
        self.chart(&mut page, "Evictions so far", 0, Line::Steps, |sample| sample.evictions as f64);
        self.chart(&mut page, "Evictions for each pod so far", 2, Line::Steps, |sample| sample.evictions as f64 / pods);
        page.push_str("<h2>Checks</h2>");
        table(&mut page, ["Result", "Check", "Found"], self.check_rows());
        let entries = self.timeline.len();
        _ = write!(page, "<h2>Timeline: {} of {entries} entries</h2>", entries.min(TIMELINE_ROWS));
        table(&mut page, ["Time", "What", "Subject", "Detail"], self.timeline_rows().take(TIMELINE_ROWS));
        page
    }

    fn chart(&self, page: &mut String, title: &str, decimals: usize, line: Line, value: impl Fn(&Sample) -> f64) {
        let (length, end) = (self.summary.seconds, LEFT + WIDTH);
        let peak = self.samples.iter().map(|(_, sample)| value(sample)).fold(0.0, f64::max);
        let x = |at: f64| LEFT + WIDTH * at / length.max(1e-3);
        _ = write!(page, "<h2>{title}</h2><svg role=img aria-label='{title}' viewBox='0 -8 1000 {}'>", HEIGHT + 28.0);
        for (y, label) in [(HEIGHT, 0.0), (0.0, peak)].into_iter().take(if peak > 0.0 { 2 } else { 1 }) {
            _ = write!(page, "<line x1={LEFT} x2={end} y1={y} y2={y} />");
            _ = write!(page, "<text x={} y={} text-anchor=end>{label:.decimals$}</text>", LEFT - 6.0, y + 4.0);
        }
        for (at, anchor) in [(0.0, "start"), (length / 2.0, "middle"), (length, "end")] {
            _ = write!(page, "<text x={} y={} text-anchor={anchor}>{}</text>", x(at), HEIGHT + 16.0, clock(at));
        }
        _ = write!(page, "<path d='M{LEFT} {HEIGHT}");
        for (at, sample) in &self.samples {
            let (x, y) = (x(*at), HEIGHT * (1.0 - value(sample) / peak.max(1e-9)));
            _ = match line {
                Line::Steps => write!(page, "H{x:.1}V{y:.1}"),
                Line::Slopes => write!(page, "L{x:.1} {y:.1}"),
            };
        }
        _ = write!(page, "H{end}V{HEIGHT}' />");
        for step in self.timeline.iter().filter(|entry| STEPS.contains(&entry.what.as_str())) {
            let (at, text) = (x(step.at), escape(format!("{} {} {}", step.what, step.subject, step.detail)));
            _ = write!(page, "<line class=step x1={at:.1} x2={at:.1} y1=0 y2={HEIGHT}><title>{text}</title></line>");
        }
        page.push_str("</svg>");
    }
}
