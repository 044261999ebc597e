//! MIME archives. The user's parts are carried over as they are, headers and encodings included.

use super::UserDataError;

/// Headers, a blank line and a body.
pub struct Part(String);

impl Part {
    pub fn new(content_type: &str, body: &str) -> Self {
        let charset = if body.is_ascii() { "" } else { "; charset=\"utf-8\"" };
        Self(format!("Content-Type: {content_type}{charset}\n\n{body}"))
    }

    pub fn text(subtype: &str, body: &str) -> Self {
        Self::new(&format!("text/{subtype}"), body)
    }

    /// `None` for a part of another type, and for one whose body is quoted-printable.
    pub fn plain_body_of(&self, content_type: &str) -> Option<&str> {
        let (headers, body) = self.0.split_once("\n\n")?;
        let has = |name: &str, value: &str| {
            let mut fields = headers.lines().filter_map(|line| line.split(';').next()?.split_once(':'));
            fields.any(|field| field.0.eq_ignore_ascii_case(name) && field.1.trim().eq_ignore_ascii_case(value))
        };
        (has("Content-Type", content_type) && !has("Content-Transfer-Encoding", "quoted-printable")).then_some(body)
    }
}

pub fn is_archive(text: &str) -> bool {
    let first = text.trim_start().split(':').next().unwrap_or_default();
    ["MIME-Version", "Content-Type"].iter().any(|header| first.eq_ignore_ascii_case(header))
}

pub fn parts_of(archive: &str) -> Result<Vec<Part>, UserDataError> {
    let malformed = |problem: &str| UserDataError::Malformed(format!("it starts as a MIME archive, but {problem}"));
    let (headers, body) =
        archive.trim_start().split_once("\n\n").ok_or_else(|| malformed("has no blank line after its headers"))?;
    let boundary = boundary_in(&headers.replace("\n ", " ").replace("\n\t", " "));
    let divider = format!("--{}", boundary.ok_or_else(|| malformed("is not multipart with a boundary"))?);
    let mut parts: Vec<Vec<&str>> = Vec::new();
    for line in body.split('\n') {
        match line.trim_end().strip_prefix(&divider) {
            Some("") => parts.push(Vec::new()),
            Some("--") => break,
            _ if let Some(part) = parts.last_mut() => part.push(line),
            _ => {}
        }
    }
    let parts =
        Vec::from_iter(parts.iter().map(|lines| lines.join("\n")).filter(|part| !part.trim().is_empty()).map(Part));
    if parts.is_empty() && !body.contains(&divider) {
        return Err(malformed(&format!("has no line {divider}")));
    }
    Ok(parts)
}

fn boundary_in(headers: &str) -> Option<String> {
    let mut fields = headers.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(name, _)| name.eq_ignore_ascii_case("Content-Type"))?;
    let (kind, parameters) = value.split_once(';')?;
    let mut parameters = parameters.split(';').filter_map(|parameter| parameter.split_once('='));
    let (_, boundary) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("boundary"))?;
    let boundary = boundary.trim().trim_matches('"');
    (kind.trim().to_lowercase().starts_with("multipart/") && !boundary.is_empty()).then(|| boundary.to_owned())
}

pub fn archive(parts: &[Part]) -> String {
    let is_unused = |boundary: &String| parts.iter().all(|part| !part.0.contains(&format!("--{boundary}")));
    let mut candidates = std::iter::once("//".to_owned()).chain((1_u32..).map(|at| format!("//{at}//")));
    let boundary = candidates.find(is_unused).unwrap_or_default();
    let body: String = parts.iter().map(|part| format!("--{boundary}\n{}\n", part.0)).collect();
    format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{boundary}\"\n\n{body}--{boundary}--\n")
}
