//! `cltailor cache`.

use std::io::Write;

use cltailor::runtime::BuildCache;

/// Inspect or clear the cache of built kernels
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cltailor cache\n  cltailor cache clear\n\nCLTAILOR_CACHE names another folder, or is `off`."
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the cached kernels, most recently used first (the default)
    #[command(visible_alias = "list")]
    Inspect,
    /// Remove every cached kernel
    Clear,
}

pub fn execute(args: Args, out: &mut dyn Write) -> anyhow::Result<()> {
    let Some(cache) = BuildCache::user() else { return Ok(writeln!(out, "The build cache is off.")?) };
    let folder = cache.folder().display();
    if let Some(Action::Clear) = args.action {
        return Ok(writeln!(out, "Removed {} from {folder}", entries(cache.clear()?))?);
    }
    let all = cache.entries()?;
    let bytes: u64 = all.iter().map(|entry| entry.bytes).sum();
    writeln!(out, "{folder}: {}, {} of {} KiB", entries(all.len()), bytes.div_ceil(1024), cache.limit_bytes() >> 10)?;
    for entry in all {
        writeln!(out, "{:>8} KiB  {}", entry.bytes.div_ceil(1024), entry.title().as_deref().unwrap_or("(damaged)"))?;
    }
    Ok(())
}

fn entries(count: usize) -> String {
    format!("{count} {}", if count == 1 { "entry" } else { "entries" })
}
