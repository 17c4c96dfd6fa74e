//! `cltailor check`.

use std::io::Write;

use cltailor::clinfo::Target;
use cltailor::codegen::{Options, Program, specialize};

use crate::placement::resolve;
use crate::source::Source;

/// Say whether a program can run on each target, and if not, why
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cltailor check blur.kir --target apple-m1 bug-report.txt gpu")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Snapshots, clinfo dumps, catalog names or device selectors
    #[arg(long, required = true, num_args = 1..)]
    target: Vec<String>,
}

/// Why an entry cannot run on a target, whatever its arguments.
fn refusal(program: &Program, entry: &str, target: &Target, options: &Options) -> Option<String> {
    if let Some(reason) = target.refusal() {
        return Some(format!("{} cannot be used: {reason}", target.name()));
    }
    let plan = match specialize(program, Some(entry), target, options) {
        Ok(plan) => plan,
        Err(error) => return Some(error.to_string()),
    };
    for launch in plan.essential_launches() {
        if let Some(Err(excess)) = launch.variants().last().map(|last_resort| last_resort.code()) {
            return Some(format!("{}: {excess}", launch.origin));
        }
    }
    let limit = target.max_alloc_bytes();
    let (purpose, bytes) = plan.allocation_past(limit)?;
    let (origin, array, name) = (&purpose.origin, &purpose.array, target.name());
    Some(format!("{origin}: {array} has {bytes} bytes, and the largest allocation on {name} has {limit}"))
}

pub fn execute(Args { source, target: names }: Args, out: &mut dyn Write) -> anyhow::Result<()> {
    let bundle = source.open()?;
    let entries = source.entries(&bundle)?;
    let targets = names.iter().map(|name| resolve(name)).collect::<Result<Vec<_>, _>>()?;
    let mut refusing = 0;
    for (name, target) in names.iter().zip(&targets) {
        let mut refuses = false;
        for entry in &entries {
            let options = source.options(&bundle, entry, Some(target))?;
            let refusal = refusal(bundle.program(), &entry.name, target, &options);
            refuses |= refusal.is_some();
            let verdict = refusal.map_or("can run".into(), |reason| format!("cannot run: {reason}"));
            writeln!(out, "{name}: `{}` {verdict}", entry.name)?;
        }
        refusing += usize::from(refuses);
    }
    anyhow::ensure!(refusing == 0, "the program cannot run on {refusing} of {} targets", targets.len());
    Ok(())
}
