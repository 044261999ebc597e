//! Imports between the crate's folders run one way.

use std::path::{Path, PathBuf};

/// From the lowest. A folder may import only from an earlier row.
const LAYERS: [&[&str]; 7] = [
    &["ports", "telemetry"],
    &["settings", "user_data"],
    &["runtime"],
    &["clients"],
    &["protocol"],
    &["cluster", "supply", "provisioning", "lifecycle", "disruption", "interruptions", "leases", "shadow"],
    &["controller"],
];

fn layer_of(folder: &str) -> usize {
    LAYERS.iter().position(|row| row.contains(&folder)).unwrap_or_else(|| panic!("{folder} is in no layer"))
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn a_folder_imports_only_from_lower_layers() {
    let (root, mut imports) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), 0);
    for file in files_under(&root) {
        let folder = file.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap();
        if ["lib.rs", "tests"].contains(&folder) {
            continue;
        }
        for path in std::fs::read_to_string(&file).unwrap().split("crate::").skip(1) {
            let target = path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
            if ![folder, "tests"].contains(&target) {
                assert!(layer_of(target) < layer_of(folder), "{} imports from {target}", file.display());
                imports += 1;
            }
        }
    }
    assert!(imports > 0);
}
