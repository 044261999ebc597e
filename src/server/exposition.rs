//! Writes gauges in Prometheus's text format. They are made anew for each scrape, so none outlives its object.

use std::collections::BTreeMap;
use std::fmt::Write;

/// A name and its help.
#[derive(Clone, Copy)]
pub struct Gauge(pub &'static str, pub &'static str);

/// Labels that are escaped once, for many series. One without a value is left out, which Prometheus takes as the same.
#[derive(Clone, Default)]
pub struct Labels(String);

impl Labels {
    pub fn of<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        pairs.into_iter().fold(Self::default(), |labels, (name, value)| labels.and(name, value))
    }

    pub fn and(mut self, name: &str, value: &str) -> Self {
        if !value.is_empty() {
            _ = write!(self.0, "{}{name}=\"", if self.0.is_empty() { "" } else { "," });
            for letter in value.chars() {
                match letter {
                    '\n' => self.0.push_str("\\n"),
                    '"' | '\\' => self.0.extend(['\\', letter]),
                    _ => self.0.push(letter),
                }
            }
            self.0.push('"');
        }
        self
    }
}

const CHUNK_BYTES: usize = 1 << 16;

pub struct Exposition<'a> {
    families: BTreeMap<&'static str, String>,
    send: &'a mut dyn FnMut(String),
}

impl Gauge {
    fn header(self) -> String {
        format!("# HELP {0} {1}\n# TYPE {0} gauge\n", self.0, self.1)
    }

    fn write(self, text: &mut String, labels: &Labels, value: f64) {
        _ = match labels.0.as_str() {
            "" => writeln!(text, "{} {value}", self.0),
            labels => writeln!(text, "{}{{{labels}}} {value}", self.0),
        };
    }
}

impl<'a> Exposition<'a> {
    pub fn new(send: &'a mut dyn FnMut(String)) -> Self {
        Self { families: BTreeMap::new(), send }
    }

    pub fn set(&mut self, gauge: Gauge, labels: &Labels, value: f64) {
        gauge.write(self.families.entry(gauge.0).or_insert_with(|| gauge.header()), labels, value);
    }

    /// Sends all the series of a gauge as they are made. Those of every pod or node would outweigh the cluster's model.
    pub fn stream(&mut self, gauge: Gauge, series: impl Iterator<Item = (Labels, f64)>) {
        let mut series = series.peekable();
        let Some(mut text) = series.peek().map(|_| gauge.header()) else { return };
        for (labels, value) in series {
            if text.len() >= CHUNK_BYTES {
                (self.send)(std::mem::take(&mut text));
            }
            gauge.write(&mut text, &labels, value);
        }
        (self.send)(text);
    }

    pub fn finish(self) {
        self.families.into_values().for_each(self.send);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_family_comes_in_pieces_that_make_the_same_text() {
        let (gauge, series) = (Gauge("a", "help"), || (0..9000).map(|at| (Labels::of([("b", "c")]), f64::from(at))));
        let (mut whole, mut pieces) = (Vec::new(), Vec::new());
        let mut keep = |text| whole.push(text);
        let mut out = Exposition::new(&mut keep);
        series().for_each(|(labels, value)| out.set(gauge, &labels, value));
        out.finish();
        Exposition::new(&mut |text| pieces.push(text)).stream(gauge, series());
        assert!(pieces.len() > 1 && pieces.concat() == whole.concat());
    }

    #[test]
    fn a_value_cannot_leave_its_quotes() {
        let labels = Labels::of([("a", "x\"} 1\nup{b=\"\\"), ("empty", ""), ("c", "d")]);
        assert_eq!(labels.0, r#"a="x\"} 1\nup{b=\"\\",c="d""#);
    }
}
