//! Writes the XML of the query protocols from JSON values.

use std::fmt::Write;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use quick_xml::escape::escape;
use serde_json::Value;

/// `item` is the protocol's name for the members of a list. Nulls are left out.
pub fn respond(status: StatusCode, root: &str, content: &Value, item: &str) -> Response {
    let mut text = r#"<?xml version="1.0" encoding="UTF-8"?>"#.to_owned();
    element(&mut text, root, content, item);
    (status, [(header::CONTENT_TYPE, "text/xml;charset=UTF-8")], text).into_response()
}

fn element(out: &mut String, name: &str, content: &Value, item: &str) {
    if content.is_null() {
        return;
    }
    _ = write!(out, "<{name}>");
    match content {
        Value::Object(fields) => fields.iter().for_each(|(name, value)| element(out, name, value, item)),
        Value::Array(members) => members.iter().for_each(|value| element(out, item, value, item)),
        Value::String(text) => out.push_str(&escape(text.as_str())),
        other => _ = write!(out, "{other}"),
    }
    _ = write!(out, "</{name}>");
}
