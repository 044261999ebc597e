//! `fleetwright convert`.

use std::path::PathBuf;

use crate::{input, output};

#[derive(clap::Args)]
pub struct Args {
    /// A manifest file, a folder of them, or - for standard input; may repeat
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    files: Vec<PathBuf>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let manifests = input::read_manifests(&args.files)?;
    // Other objects pass through unchecked: they may be templates, or of a later Kubernetes.
    for manifest in manifests.iter().filter(|manifest| manifest.group().starts_with("karpenter.")) {
        manifest.typed()?;
    }
    let objects: Vec<_> = manifests.into_iter().map(|manifest| manifest.object).collect();
    output::print(serde_saphyr::to_string_multiple(&objects)?.trim_end())
}
