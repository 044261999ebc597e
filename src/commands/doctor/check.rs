//! The result of one check.

use std::fmt::Display;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub status: Status,
    pub detail: String,
    /// A command for a shell. It is empty if nothing is wrong.
    pub remedy: String,
}

impl Check {
    pub fn new(name: impl Display, status: Status, detail: impl Display, remedy: impl Display) -> Self {
        Self { name: name.to_string(), status, detail: detail.to_string(), remedy: remedy.to_string() }
    }

    pub fn ok(name: impl Display, detail: impl Display) -> Self {
        Self::new(name, Status::Ok, detail, "")
    }

    pub fn warning(name: impl Display, detail: impl Display, remedy: impl Display) -> Self {
        Self::new(name, Status::Warning, detail, remedy)
    }

    pub fn failed(name: impl Display, detail: impl Display, remedy: impl Display) -> Self {
        Self::new(name, Status::Failed, detail, remedy)
    }
}

/// As one word of a remedy, whatever it holds.
pub fn quoted(text: &str) -> String {
    shlex::try_quote(&text.replace(char::is_control, "")).unwrap_or_default().into_owned()
}

/// The first few, and how many more there are.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 6;
    let all = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    match all.split_at(all.len().min(SHOWN)) {
        (shown, []) => shown.join(", "),
        (shown, rest) => format!("{} and {} more", shown.join(", "), rest.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_word_of_a_remedy() {
        for name in ["plain", "a b", "$(reboot)", "it's; so"] {
            assert_eq!(shlex::split(&format!("echo {}", quoted(name))).unwrap(), ["echo", name]);
        }
    }
}
