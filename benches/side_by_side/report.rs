//! The figures as a Markdown table, and as a chart.

use crate::run::Figures;

pub const CONTROLLERS: [&str; 2] = ["Fleetwright", "Karpenter"];
const COLOURS: [&str; 2] = ["#1f6feb", "#d97706"];
const CHARTED: [&str; 4] = ["services", "constrained", "alibaba", "scale-down"];

/// A case, and the figures of each controller.
pub type Row<'a> = (&'a str, [Figures; 2]);

struct Column {
    title: &'static str,
    decimals: usize,
    is_charted: bool,
    of: fn(&Figures) -> Option<f64>,
}

const COLUMNS: [Column; 17] = [
    Column { title: "s to launch", decimals: 1, is_charted: false, of: |own| own.to_launch },
    Column { title: "s to all Running", decimals: 0, is_charted: true, of: |own| own.to_running },
    Column { title: "first $/h", decimals: 2, is_charted: true, of: |own| own.first_price },
    Column {
        title: "first over plan",
        decimals: 3,
        is_charted: false,
        of: |own| Some(own.first_price? / own.plan_price?),
    },
    Column { title: "last $/h", decimals: 2, is_charted: true, of: |own| Some(own.last_price) },
    Column { title: "pods left out", decimals: 0, is_charted: false, of: |own| Some(own.stranded as f64) },
    Column { title: "s to settle", decimals: 0, is_charted: false, of: |own| own.to_settled },
    Column { title: "bill, $", decimals: 3, is_charted: false, of: |own| Some(own.bill) },
    Column { title: "pod-s waiting", decimals: 0, is_charted: false, of: |own| Some(own.waiting) },
    Column { title: "types", decimals: 0, is_charted: false, of: |own| Some(own.types as f64) },
    Column { title: "evictions", decimals: 0, is_charted: true, of: |own| Some(own.evictions as f64) },
    Column { title: "launches", decimals: 0, is_charted: false, of: |own| Some(own.launches as f64) },
    Column { title: "Kubernetes calls", decimals: 0, is_charted: false, of: |own| Some(own.kubernetes_calls as f64) },
    Column { title: "AWS calls", decimals: 0, is_charted: false, of: |own| Some(own.aws_calls as f64) },
    Column { title: "CPU s to Running", decimals: 1, is_charted: false, of: |own| own.first_cpu_seconds },
    Column { title: "CPU s", decimals: 1, is_charted: true, of: |own| Some(own.cpu_seconds) },
    Column { title: "peak MiB", decimals: 0, is_charted: true, of: |own| Some(own.mebibytes) },
];

impl Column {
    fn text(&self, figures: &Figures) -> String {
        (self.of)(figures).map_or("–".to_owned(), |value| format!("{value:.*}", self.decimals))
    }
}

pub fn table(rows: &[Row<'_>]) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let titles = ["case", "controller"].into_iter().chain(COLUMNS.iter().map(|column| column.title));
    let mut text = line(titles.map(str::to_owned).collect()) + &"|---".repeat(COLUMNS.len() + 2) + "|\n";
    for (case, pair) in rows {
        for ((case, controller), figures) in [format!("`{case}`"), String::new()].into_iter().zip(CONTROLLERS).zip(pair)
        {
            let cells = COLUMNS.iter().map(|column| column.text(figures));
            text += &line([case, controller.to_owned()].into_iter().chain(cells).collect());
        }
    }
    text
}

/// A pair of bars for each case and measure, each pair on a scale of its own.
pub fn chart(rows: &[Row<'_>]) -> String {
    const LEFT: usize = 100;
    const TOP: usize = 60;
    const CELL: (usize, usize) = (140, 46);
    const LONGEST_BAR: f64 = 80.0;
    let rows = Vec::from_iter(rows.iter().filter(|(case, _)| CHARTED.contains(case)));
    let columns = Vec::from_iter(COLUMNS.iter().filter(|column| column.is_charted));
    let (width, height) = (LEFT + CELL.0 * columns.len(), TOP + CELL.1 * rows.len());
    let label = |x: usize, y: usize, text: &str| format!(r#"<text x="{x}" y="{y}">{text}</text>"#);
    let bar = |x: usize, y: usize, length: usize, colour: &str| {
        format!(r#"<rect x="{x}" y="{y}" width="{length}" height="14" fill="{colour}"/>"#)
    };
    let mut parts = vec![format!(r#"<rect width="{width}" height="{height}" fill="white"/>"#)];
    for (at, (name, colour)) in CONTROLLERS.into_iter().zip(COLOURS).enumerate() {
        parts.extend([bar(LEFT + at * CELL.0, 8, 14, colour), label(LEFT + at * CELL.0 + 20, 20, name)]);
    }
    parts.push(label(LEFT + 2 * CELL.0, 20, "Shorter is better. Each pair has its own scale. AWS is simulated."));
    parts.extend(columns.iter().enumerate().map(|(at, column)| label(LEFT + at * CELL.0, TOP - 10, column.title)));
    for (top, (case, pair)) in (TOP..).step_by(CELL.1).zip(rows) {
        parts.push(label(8, top + 20, case));
        for (left, column) in (LEFT..).step_by(CELL.0).zip(&columns) {
            let most = pair.iter().filter_map(column.of).fold(f64::MIN_POSITIVE, f64::max);
            for ((y, figures), colour) in [top, top + 16].into_iter().zip(pair).zip(COLOURS) {
                let length = ((column.of)(figures).unwrap_or(0.0) / most * LONGEST_BAR).round() as usize;
                parts.extend([bar(left, y, length, colour), label(left + length + 4, y + 12, &column.text(figures))]);
            }
        }
    }
    let size = format!(r#"width="{width}" height="{height}" font-family="sans-serif" font-size="13""#);
    format!("<svg xmlns=\"http://www.w3.org/2000/svg\" {size}>\n{}\n</svg>\n", parts.join("\n"))
}
