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

#[derive(Default)]
pub struct Exposition(BTreeMap<&'static str, String>);

impl Exposition {
    pub fn set(&mut self, Gauge(name, help): Gauge, labels: &Labels, value: f64) {
        let family = self.0.entry(name).or_insert_with(|| format!("# HELP {name} {help}\n# TYPE {name} gauge\n"));
        _ = match labels.0.as_str() {
            "" => writeln!(family, "{name} {value}"),
            labels => writeln!(family, "{name}{{{labels}}} {value}"),
        };
    }

    pub fn finish(self) -> String {
        self.0.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_leave_its_quotes() {
        let labels = Labels::of([("a", "x\"} 1\nup{b=\"\\"), ("empty", ""), ("c", "d")]);
        assert_eq!(labels.0, r#"a="x\"} 1\nup{b=\"\\",c="d""#);
    }
}
