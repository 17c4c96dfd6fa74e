//! Checks that the crate's modules form layers: no module imports another that imports it in turn, however indirectly.
//!
//! It reads the sources as tokens, and follows each path that starts with `crate` or `super`. A name that a parent
//! module only re-exports counts as the child that it comes from. Test code may import anything.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The names of a path, from the crate's root.
type ModulePath = Vec<String>;

/// One mention of a path.
struct Import {
    from: ModulePath,
    to: ModulePath,
    file: PathBuf,
}

/// For each module, the modules that it imports, each with a file and a path that show it.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

fn is_word(token: Option<&TokenTree>, word: &str) -> bool {
    matches!(token, Some(TokenTree::Ident(ident)) if ident == word)
}

fn is_punctuation(token: Option<&TokenTree>, symbol: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == symbol)
}

fn has_separator_at(tokens: &[TokenTree], at: usize) -> bool {
    is_punctuation(tokens.get(at), ':') && is_punctuation(tokens.get(at + 1), ':')
}

fn braces(token: Option<&TokenTree>) -> Option<Vec<TokenTree>> {
    match token {
        Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Brace => Some(Vec::from_iter(group.stream())),
        _ => None,
    }
}

/// Adds the paths that some tokens start with, as `a::{b, c::d}` gives two, and says how many tokens they take.
fn read_paths(tokens: &[TokenTree], mut path: ModulePath, paths: &mut Vec<ModulePath>) -> usize {
    let mut at = 0;
    loop {
        if let Some(list) = braces(tokens.get(at)) {
            for item in list.split(|token| is_punctuation(Some(token), ',')).filter(|item| !item.is_empty()) {
                read_paths(item, path.clone(), paths);
            }
            return at + 1;
        }
        match tokens.get(at).map(ToString::to_string).as_deref() {
            Some("crate") => path.clear(),
            Some("super") => _ = path.pop(),
            Some("self") | None => {}
            Some(name) => path.push(name.into()),
        }
        if !has_separator_at(tokens, at + 1) {
            paths.push(path);
            return at + 1;
        }
        at += 3;
    }
}

/// Collects the imports of a crate, following its `mod` items from the root.
struct Reader {
    root: PathBuf,
    imports: Vec<Import>,
}

impl Reader {
    fn read_crate(root: &Path) -> Vec<Import> {
        let mut reader = Self { root: root.into(), imports: Vec::new() };
        reader.read_module(&Vec::new());
        reader.imports
    }

    fn read_module(&mut self, module: &ModulePath) {
        let stem = self.root.join(module.join("/"));
        let files = [stem.join("lib.rs"), stem.join("mod.rs"), stem.with_extension("rs")];
        let file = files.iter().find(|file| file.is_file()).unwrap_or_else(|| panic!("no file for {module:?}"));
        let tokens: TokenStream = std::fs::read_to_string(file).unwrap().parse().unwrap();
        self.read_tokens(&Vec::from_iter(tokens), module, file);
    }

    fn read_tokens(&mut self, tokens: &[TokenTree], module: &ModulePath, file: &Path) {
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            let rest = &tokens[at..];
            let starts_path = is_word(Some(token), "crate") || is_word(Some(token), "super");
            if token.to_string().replace(' ', "") == "[cfg(test)]" {
                let ends_item = |token| is_punctuation(Some(token), ';') || braces(Some(token)).is_some();
                at += rest.iter().position(ends_item).unwrap_or(rest.len());
            } else if is_word(Some(token), "mod") {
                let child = [module.clone(), vec![rest[1].to_string()]].concat();
                match braces(rest.get(2)) {
                    Some(inside) => self.read_tokens(&inside, &child, file),
                    None => self.read_module(&child),
                }
                at += 2;
            } else if is_word(Some(token), "use") {
                at += self.read_imports(&rest[1..], module, file);
            } else if starts_path && has_separator_at(rest, 1) {
                at += self.read_imports(rest, module, file) - 1;
            } else if let TokenTree::Group(group) = token {
                self.read_tokens(&Vec::from_iter(group.stream()), module, file);
            }
            at += 1;
        }
    }

    fn read_imports(&mut self, tokens: &[TokenTree], module: &ModulePath, file: &Path) -> usize {
        let mut paths = Vec::new();
        let length = read_paths(tokens, module.clone(), &mut paths);
        let file = file.strip_prefix(&self.root).unwrap();
        self.imports.extend(paths.into_iter().map(|to| Import { from: module.clone(), to, file: file.into() }));
        length
    }
}

/// The imports among the modules directly inside `parent`.
fn graph_inside(parent: &[&str], imports: &[Import]) -> Graph {
    let child_of = |path: &ModulePath| {
        let is_inside = path.iter().zip(parent).all(|(own, name)| own == name);
        path.get(parent.len()).filter(|_| is_inside).cloned()
    };
    let mut sources = BTreeMap::new();
    for import in imports.iter().filter(|import| import.from == parent) {
        sources.extend(import.to.last().cloned().zip(child_of(&import.to)));
    }

    let children: BTreeSet<String> = imports.iter().filter_map(|import| child_of(&import.from)).collect();
    let mut graph = Graph::new();
    for import in imports {
        let (Some(from), Some(name)) = (child_of(&import.from), child_of(&import.to)) else { continue };
        let to = if children.contains(&name) { &name } else { sources.get(&name).unwrap_or(&name) };
        if from != *to {
            let evidence = format!("{} uses {}", import.file.display(), import.to.join("::"));
            graph.entry(from).or_default().entry(to.clone()).or_insert(evidence);
        }
    }
    graph
}

/// The shortest circle through a module, as the evidence for each of its imports.
fn circle_through(start: &String, graph: &Graph) -> Option<Vec<String>> {
    let mut seen = BTreeSet::new();
    let mut queue = VecDeque::from([(start, Vec::new())]);
    while let Some((module, trail)) = queue.pop_front() {
        for (next, evidence) in graph.get(module).into_iter().flatten() {
            let trail = [trail.clone(), vec![evidence.clone()]].concat();
            if next == start {
                return Some(trail);
            }
            if seen.insert(next) {
                queue.push_back((next, trail));
            }
        }
    }
    None
}

fn circles(graph: &Graph) -> BTreeSet<BTreeSet<String>> {
    graph.keys().filter_map(|module| circle_through(module, graph)).map(BTreeSet::from_iter).collect()
}

fn assert_layered(parent: &[&str]) {
    let imports = Reader::read_crate(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src")));
    let graph = graph_inside(parent, &imports);
    assert!(graph.len() > 2, "hardly any imports were found: {graph:#?}");
    let circles = circles(&graph);
    assert!(circles.is_empty(), "each of these sets of imports is a circle: {circles:#?}");
}

#[test]
fn the_top_level_modules_form_layers() {
    assert_layered(&[]);
}

#[test]
fn a_circle_is_found_through_re_exports_and_not_through_tests() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("b")).unwrap();
    for (file, text) in [
        ("lib.rs", "mod a; mod b; mod c; mod d; pub use a::{First, Second};"),
        ("a.rs", "use crate::{d, b::{self, Thing}};"),
        ("b/mod.rs", "mod inner;"),
        ("b/inner.rs", "fn f() { vec![super::super::c::g()]; }"),
        ("c.rs", "fn g() -> crate::Second {}"),
        ("d.rs", "// crate::a\n#[cfg(test)] mod tests { use crate::a; } const TEXT: &str = \"crate::a\";"),
    ] {
        std::fs::write(folder.path().join(file), text).unwrap();
    }
    let found = circles(&graph_inside(&[], &Reader::read_crate(folder.path())));
    let circle = ["a.rs uses b", "b/inner.rs uses c::g", "c.rs uses Second"].map(String::from);
    assert_eq!(found, BTreeSet::from([circle.into()]));
}

#[test]
fn the_stages_of_lowering_form_layers() {
    assert_layered(&["lower"]);
}
