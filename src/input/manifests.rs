//! Finds the objects in files, folders and standard input.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use fleetwright_engine::error::FieldError;
use serde_json::Value;

use super::{BadInput, is_stdin, lines, name_of, parse_documents, read_text, v1beta1};
use crate::output;

/// One object, and the file that it came from.
#[derive(Clone)]
pub struct Manifest {
    pub file: String,
    pub object: Value,
    origin: Origin,
}

/// Where in its file an object is.
#[derive(Clone, Default)]
struct Origin {
    text: Rc<str>,
    document: usize,
    /// Within the document, if that is a list.
    path: String,
}

impl Manifest {
    pub fn kind(&self) -> &str {
        self.object["kind"].as_str().unwrap_or_default()
    }

    pub fn group(&self) -> &str {
        self.object["apiVersion"].as_str().and_then(|version| version.split_once('/')).map_or("", |(group, _)| group)
    }

    pub fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or("default")
    }

    pub fn error(&self, problem: impl Display) -> BadInput {
        BadInput::new(self, problem)
    }

    pub fn at_field(&self, error: &FieldError) -> BadInput {
        let Origin { text, document, path } = &self.origin;
        match lines::line_of(text, *document, &format!("{path}.{}", error.field)) {
            Some(line) => BadInput::new(Self { file: format!("{}, line {line}", self.file), ..self.clone() }, error),
            None => self.error(error),
        }
    }

    /// The objects in a document that is part of another file.
    #[cfg(feature = "sim")]
    pub fn inline(document: Value) -> Result<Vec<Self>, BadInput> {
        let mut all = Self::in_document("inline", "the manifest", document, &Origin::default())?;
        v1beta1::upgrade(&mut all).map(|()| all)
    }

    /// The objects in one document, which may be a list of them. `place` says where in the file it is.
    fn in_document(file: &str, place: &str, mut document: Value, origin: &Origin) -> Result<Vec<Self>, BadInput> {
        let list = if document.is_array() { "" } else { ".items" };
        let fail = |problem| Err(BadInput::new(format_args!("{file}: {place}"), problem));
        let kind = document["kind"].as_str().unwrap_or_default().to_owned();
        let version = document["apiVersion"].clone();
        let items = match &mut document {
            Value::Array(items) => std::mem::take(items),
            Value::Object(fields) if kind == "List" || (kind.ends_with("List") && fields.contains_key("items")) => {
                match fields.remove("items") {
                    Some(Value::Array(items)) => items,
                    Some(Value::Null) | None => Vec::new(),
                    Some(_) => return fail("items: must be a list"),
                }
            }
            Value::Object(_) if kind.is_empty() => return fail("kind: is required"),
            Value::Object(_) if !version.is_string() => return fail("apiVersion: is required"),
            Value::Object(_) => return Ok(vec![Self { file: file.into(), object: document, origin: origin.clone() }]),
            _ => return fail("is not a Kubernetes object"),
        };
        let mut all = Vec::new();
        for (at, mut item) in items.into_iter().enumerate() {
            // The items of a typed list, such as a PodList, leave their kind to the list.
            if let (Some(fields), Some(of)) = (item.as_object_mut(), kind.strip_suffix("List")) {
                fields.entry("kind").or_insert_with(|| of.into());
                fields.entry("apiVersion").or_insert_with(|| version.clone());
            }
            let origin = Origin { path: format!("{}{list}[{at}]", origin.path), ..origin.clone() };
            all.extend(Self::in_document(file, &format!("{place}, item {}", at + 1), item, &origin)?);
        }
        Ok(all)
    }
}

impl Display for Manifest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let namespace = self.object["metadata"]["namespace"].as_str().map(|namespace| format!("{namespace}/"));
        let name = if self.name().is_empty() { "without a name" } else { self.name() };
        write!(f, "{}: {} {}{name}", self.file, self.kind(), namespace.unwrap_or_default())
    }
}

/// As with `kubectl apply`, an object that is given twice takes its later form. v1beta1 objects come out as v1.
pub fn read_manifests(paths: &[PathBuf]) -> Result<Vec<Manifest>, BadInput> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        find_files(path, &mut files)?;
        if files.len() == before {
            return Err(BadInput::in_file(path, "the folder holds no .yaml, .yml or .json file"));
        }
    }
    let (mut all, mut places) = (Vec::<Manifest>::new(), BTreeMap::new());
    for path in files {
        let text = Rc::<str>::from(read_text(&path)?);
        for (at, document) in parse_documents(&path, &text)?.into_iter().enumerate() {
            let origin = Origin { text: text.clone(), document: at, path: String::new() };
            for found in Manifest::in_document(&name_of(&path), &format!("document {}", at + 1), document, &origin)? {
                let identity = [found.group(), found.kind(), found.namespace(), found.name()].map(str::to_owned);
                let place = *places.entry(identity).or_insert(all.len());
                let earlier = if found.name().is_empty() { None } else { all.get_mut(place) };
                match earlier {
                    None => all.push(found),
                    Some(earlier) if earlier.object == found.object => {}
                    Some(earlier) => {
                        output::tell(format_args!("notice: {found} replaces the one in {}", earlier.file));
                        *earlier = found;
                    }
                }
            }
        }
    }
    v1beta1::upgrade(&mut all).map(|()| all)
}

/// Goes into subfolders, but not into hidden or linked ones, which could lead in a circle.
fn find_files(path: &Path, files: &mut Vec<PathBuf>) -> Result<(), BadInput> {
    if is_stdin(path) || !path.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    let entries = std::fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.map_err(|error| BadInput::in_file(path, error))?;
    entries.retain(|entry| !entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
    entries.sort();
    for entry in entries {
        let is_manifest =
            entry.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|is| end.eq_ignore_ascii_case(is)));
        let is_wanted = if entry.is_dir() { !entry.is_symlink() } else { is_manifest };
        if is_wanted {
            find_files(&entry, files)?;
        }
    }
    Ok(())
}
