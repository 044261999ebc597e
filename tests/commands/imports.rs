//! Imports run one way between the folders of every crate.
//!
//! This reads the source as text. It follows `crate::`, `super::` and `self::` paths, paths that start at a child
//! module, and re-exports. Tests are left out, and so is the use of a method that another folder adds to a type.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const CRATES: [&str; 4] = ["engine/src", "actors/src", "sim/src", "src"];

/// The folders of `actors/src`, from the lowest. Each may import only from an earlier row.
const ACTOR_LAYERS: [&[&str]; 7] = [
    &["ports", "telemetry"],
    &["settings", "user_data"],
    &["runtime"],
    &["clients"],
    &["protocol"],
    &["cluster", "supply", "provisioning", "lifecycle", "disruption", "interruptions", "leases", "shadow"],
    &["controller"],
];

/// The segments of a path from the crate's root.
type ItemPath = Vec<String>;

/// Each module with its tokens.
#[derive(Default)]
struct Crate(BTreeMap<ItemPath, Vec<String>>);

/// Words, `::` and single signs, without line comments and inline tests.
fn tokens(source: &str) -> Vec<String> {
    let mut code = source.split("#[cfg(test)]\n");
    let first = code.next();
    let others =
        code.take_while(|part| !part.lines().next().is_some_and(|line| line.contains("mod ") && line.ends_with('{')));
    let mut tokens = Vec::new();
    for line in first.into_iter().chain(others).flat_map(str::lines) {
        let mut rest = line.trim_start();
        while let Some(sign) = rest.chars().next()
            && !rest.starts_with("//")
        {
            let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
            let (token, after) = rest.split_at(if rest.starts_with("::") { 2 } else { word.max(sign.len_utf8()) });
            tokens.push(token.to_owned());
            rest = after.trim_start();
        }
    }
    tokens
}

/// Adds the paths of the tree, such as `a::{b, c::d}`, that `tokens` start with. Returns the tokens after it.
fn read_tree<'a>(tokens: &'a [String], mut path: ItemPath, paths: &mut Vec<ItemPath>) -> &'a [String] {
    let (first, mut rest) = tokens.split_first().unwrap();
    match first.as_str() {
        "{" => {
            while rest[0] != "}" {
                rest = match rest[0].as_str() {
                    "," => &rest[1..],
                    "as" => &rest[2..],
                    _ => read_tree(rest, path.clone(), paths),
                };
            }
            return &rest[1..];
        }
        "crate" => path.clear(),
        "super" => _ = path.pop(),
        "self" => {}
        _ => path.push(first.clone()),
    }
    if rest.first().is_some_and(|token| token == "::") {
        return read_tree(&rest[1..], path, paths);
    }
    paths.push(path);
    rest
}

impl Crate {
    fn read(root: &str) -> Self {
        let mut modules = Self::default();
        modules.add_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join(root), &[]);
        modules
    }

    fn add_folder(&mut self, folder: &Path, module: &[String]) {
        for entry in folder.read_dir().unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap();
            let child = [module, &[name.to_owned()]].concat();
            if name == "tests" {
                continue;
            } else if path.is_dir() {
                self.add_folder(&path, &child);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let own = if ["mod", "lib", "main"].contains(&name) { module.to_vec() } else { child };
                self.0.entry(own).or_default().extend(tokens(&std::fs::read_to_string(&path).unwrap()));
            }
        }
    }

    /// The paths into this crate that a module spells out.
    fn paths_in(&self, module: &[String]) -> Vec<ItemPath> {
        let (mut rest, mut paths) = (&self.0[module][..], Vec::new());
        while let [before, first, second, ..] = rest {
            let is_local = || {
                ["crate", "super", "self"].contains(&first.as_str())
                    || self.0.contains_key(&[module, std::slice::from_ref(first)].concat())
            };
            if second == "::" && before != "::" && is_local() {
                rest = read_tree(&rest[1..], module.to_vec(), &mut paths);
            } else {
                rest = &rest[1..];
            }
        }
        paths
    }

    fn defines(&self, module: &[String], name: &str) -> bool {
        const KEYWORDS: [&str; 7] = ["struct", "enum", "trait", "type", "fn", "const", "static"];
        self.0[module].windows(2).any(|pair| KEYWORDS.contains(&pair[0].as_str()) && pair[1] == name)
    }

    /// The module that defines what a path names.
    fn home_of(&self, path: &[String]) -> ItemPath {
        let depth = (0..=path.len()).rfind(|depth| self.0.contains_key(&path[..*depth])).unwrap();
        let (module, Some(name)) = (&path[..depth], path.get(depth)) else { return path.to_vec() };
        if !self.defines(module, name) {
            for import in self.paths_in(module).iter().filter(|import| *import != path) {
                match import.split_last() {
                    Some((last, _)) if last == name && name != "*" => return self.home_of(import),
                    Some((last, from)) if last == "*" && self.0.contains_key(from) && self.defines(from, name) => {
                        return from.to_vec();
                    }
                    _ => {}
                }
            }
        }
        module.to_vec()
    }

    /// For each two modules of one folder of which the first imports from the second, one such import.
    fn imports(&self) -> BTreeMap<(ItemPath, ItemPath), String> {
        let mut imports = BTreeMap::new();
        for user in self.0.keys() {
            for path in self.paths_in(user) {
                let home = self.home_of(&path);
                if let Some(fork) = user.iter().zip(&home).position(|(ours, theirs)| ours != theirs) {
                    let example = format!("{} uses {}", user.join("::"), path.join("::"));
                    imports.insert((user[..=fork].to_vec(), home[..=fork].to_vec()), example);
                }
            }
        }
        imports
    }

    /// The imports that are part of a cycle. Files may import each other only in a folder that holds nothing but files.
    fn cycles(&self) -> Vec<String> {
        let imports = self.imports();
        let reaches = |start: &ItemPath, goal: &ItemPath| {
            let (mut seen, mut open) = (BTreeSet::new(), vec![start]);
            while let Some(module) = open.pop() {
                open.extend(imports.keys().filter(|(from, to)| from == module && seen.insert(to)).map(|(_, to)| to));
            }
            seen.contains(goal)
        };
        let is_beside_folder = |module: &ItemPath| {
            let parent = &module[..module.len() - 1];
            self.0.keys().any(|other| other.len() > module.len() && other.starts_with(parent))
        };
        let cyclic = imports.iter().filter(|((from, to), _)| is_beside_folder(from) && reaches(to, from));
        cyclic.map(|(_, example)| example.clone()).collect()
    }
}

#[test]
fn no_cycle_of_imports_crosses_a_folder() {
    let mut cycles = Vec::new();
    for root in CRATES {
        let modules = Crate::read(root);
        assert!(!modules.imports().is_empty(), "{root}");
        cycles.extend(modules.cycles().iter().map(|import| format!("{root}: {import}")));
    }
    assert!(cycles.is_empty(), "these imports are part of a cycle:\n{}", cycles.join("\n"));
}

#[test]
fn a_folder_of_the_actors_imports_only_from_lower_layers() {
    let layer_of = |folder: &str| {
        ACTOR_LAYERS.iter().position(|row| row.contains(&folder)).unwrap_or_else(|| panic!("{folder} is in no layer"))
    };
    for ((from, to), example) in Crate::read("actors/src").imports() {
        if let ([from], [to]) = (&from[..], &to[..]) {
            assert!(layer_of(to) < layer_of(from), "{example}");
        }
    }
}

#[test]
fn a_cycle_is_found_through_nested_paths_and_re_exports() {
    let cycles = |last: &str| {
        let files = [
            ("", "mod a; mod b; pub use a::inner::A; pub use c::*;"),
            ("a", "pub mod inner;"),
            ("a inner", "use super::super::{b::{self, B}}; pub struct A;"),
            ("b", "pub struct B(crate::C);"),
            ("c", last),
        ];
        let modules = files.map(|(path, source)| (path.split_whitespace().map(String::from).collect(), tokens(source)));
        Crate(modules.into()).cycles().len()
    };
    assert_eq!(cycles("pub struct C(crate::A);"), 3);
    assert_eq!(cycles("pub struct C; // Not a crate::A."), 0);
}
