//! Fusion by tiles: decides which temporaries exist only a tile at a time.
//!
//! A map has three fates. The optimizer has *inlined* it if computing it again at each load is cheap. Of the others, this
//! makes one a *window* of a [pipeline](crate::spec::Pipeline) if the model of `schedule/pipeline/` says that this saves
//! time on the target. The rest stay in *memory*.
//!
//! It is the one rewrite of the IR that goes by the target, and runs before the optimizer collapses any ranges. Whether
//! it pays depends on the sizes of a call too, so the program keeps both forms:
//!
//! ```text
//! let a = map y, x { … };                   let b = if the sizes are worth it {
//! let b = map y, x { … a[y + 1, x] … };         map { let a = map y, x { … }; map y, x { … a[y + 1, x] … } }
//!                                           } else { the two maps as they were };
//! ```
//!
//! The outer map has no ranges, so it means just what its body does. Its [label](LabelKind::Pipeline) tells the host to
//! launch it as a pipeline.
//!
//! | File | Job |
//! |---|---|
//! | `chains` | Finds the maps that feed one another, and how many of them to take. |
//! | `sizes` | Says at which sizes a chain is worth its tiles. |
//! | `steps` | Makes a chain of several iterations of a loop. |
//! | `loops` | Fuses the chains in any other loop. |
//! | `strips/` | Has the host loop over a chain whose temporaries are huge and fit no tile. |
//! | `totals` | Lets a chain end with the operands of a `reduce`. |
//! | `writing` | Copies statements, and spells the host's expressions in the IR. |

mod chains;
mod loops;
mod sizes;
mod steps;
mod strips;
mod totals;
mod writing;

use rustc_hash::FxHashMap;

use self::chains::{Chain, Chains, replace_members};
use self::strips::StripSizes;
use self::writing::{Sizes, write_expr, write_pipeline, write_unfused};
use crate::analysis::HostScalars;
use crate::forms::{Chooser, FormChoices};
use crate::host_ir::Expr;
use crate::ir::{Block, Function, Label, LabelKind, Note, Op, Origin, Stmt, Value};
use crate::machine::Machine;
use crate::opt::{Shape, Simplified, Writer, edit_body};

/// Tells whether it changed the entry. `pinned` has the names of the launches whose schedules are pinned.
pub(crate) fn fuse_by_tiles(
    entry: Simplified<'_>,
    machine: &Machine<'_>,
    pinned: &[&str],
    forms: &FormChoices<'_>,
) -> bool {
    // Sizes are weighed in 64 bits, and a CPU's thread takes a whole tile however long that is.
    if !machine.int64 || (machine.is_cpu && machine.target.has_watchdog()) {
        return false;
    }
    let Simplified { function, shapes, helper_checks, notes } = entry;
    let host = HostScalars::of(function);
    let chooser = forms.chooser(function);
    let mut tiler = Tiler { machine, pinned, chooser, shapes, helper_checks, host, notes, has_fused: false };
    edit_body(function, |function, body| tiler.block(function, body));
    tiler.has_fused
}

struct Tiler<'a> {
    machine: &'a Machine<'a>,
    pinned: &'a [&'a str],
    chooser: Chooser<'a>,
    shapes: &'a FxHashMap<Value, Shape>,
    helper_checks: &'a [bool],
    host: HostScalars,
    notes: &'a mut Vec<Note>,
    has_fused: bool,
}

impl Tiler<'_> {
    fn block(&mut self, function: &mut Function, block: &mut Block) {
        self.separate_operands(function, block);
        let mut search = Chains::new(self, function, block);
        let chains = search.find_all();
        let stored = search.stored_maps(&chains);
        for (position, reason) in stored {
            let stmt = &block.stmts[position];
            let text = format!(
                "{} stored whole, not a tile at a time: {reason}",
                describe(std::slice::from_ref(stmt), function)
            );
            self.notes.push(Note { origin: stmt.origin.clone(), text });
        }
        let mut fused: Vec<Value> = Vec::new();
        replace_members(block, &chains, |members, chain| {
            self.fuse(function, members, chain).inspect(|_| fused.push(chain.results[0]))
        });

        let mut fused_by_rows: Vec<Value> = Vec::new();
        for mut stmt in std::mem::take(&mut block.stmts) {
            match &mut stmt.op {
                _ if stmt.results.first().is_some_and(|result| fused.contains(result)) => {}
                Op::Pays { .. } => fused_by_rows.extend(&stmt.results),
                // The host must find a form that is fused by rows as it was written.
                Op::If { condition, otherwise, .. } if fused_by_rows.contains(condition) => {
                    self.block(function, otherwise)
                }
                Op::If { then, otherwise, .. } => {
                    self.block(function, then);
                    self.block(function, otherwise);
                }
                Op::Loop { .. } => {
                    let has_rounds = self.tile_steps(function, &mut stmt, &mut block.stmts);
                    if !has_rounds {
                        self.tile_iterations(function, &mut stmt, &mut block.stmts);
                    }
                }
                _ => {}
            }
            block.stmts.push(stmt);
        }
    }

    /// The statements that stand for a chain's, unless a pin keeps it apart.
    fn fuse(&mut self, function: &mut Function, members: &[Stmt], chain: &Chain) -> Option<Vec<Stmt>> {
        let (last, producers) = members.split_last()?;
        let (machine, pipeline) = (self.machine, &chain.pipeline);
        let unfused = members.iter().map(|member| &member.label);
        let (is_worthwhile, then, how) = if let Some(choice) = &chain.choice {
            let label = pipeline_label(last);
            let condition =
                self.unless_pinned(sizes::is_worthwhile(pipeline, choice, machine, 1), [&label], unfused)?;
            let how = format!("a tile at a time by `{label}`: {}", choice.reason(machine));
            (condition, write_pipeline(function, members, &chain.results, label), how)
        } else {
            let labels: Vec<Label> = members.iter().map(|member| member.label.derived("strip")).collect();
            let sizes = StripSizes::new(members, pipeline, machine);
            let condition = self.unless_pinned(sizes.is_worthwhile(), &labels, unfused)?;
            let how = format!("a strip at a time: {}", sizes.reason());
            (condition, strips::write_strips(function, members, &sizes), how)
        };
        self.note_fused(&last.origin, format!("{} computed {how}", describe(producers, function)));

        let mut stmts = Vec::new();
        let mut writer = Writer::new(function, &mut stmts, &last.origin);
        // Strips save memory and not time, so no measurement may overrule them.
        let condition = match chain.choice {
            Some(_) => self.write_choice(&mut writer, &pipeline_label(last), &is_worthwhile),
            None => write_expr(&mut writer, &is_worthwhile),
        };
        let otherwise = write_unfused(function, members, &chain.results);
        stmts.push(Stmt::new(chain.results.clone(), Op::If { condition, then, otherwise }, &last.origin));
        Some(stmts)
    }

    /// A schedule that is pinned for one form must take effect at every size. There is no condition if that is the
    /// unfused form.
    fn unless_pinned<'l>(
        &self,
        condition: Expr,
        fused: impl IntoIterator<Item = &'l Label>,
        unfused: impl IntoIterator<Item = &'l Label>,
    ) -> Option<Expr> {
        let is_pinned = |label: &Label| self.is_pinned(label);
        match (fused.into_iter().any(is_pinned), unfused.into_iter().any(is_pinned)) {
            (true, false) => Some(Expr::Const(true.into())),
            (false, true) => None,
            _ => Some(condition).filter(|condition| condition.as_integer() != Some(0)),
        }
    }

    /// Whether a call takes the form that has this pipeline. Tuning has a say, unless the pipeline is pinned.
    fn write_choice(&self, writer: &mut Writer<'_>, pipeline: &Label, is_worthwhile: &Expr) -> Value {
        let should_pay = write_expr(writer, is_worthwhile);
        if self.is_pinned(pipeline) { should_pay } else { self.chooser.choose(writer, pipeline, should_pay) }
    }

    fn is_pinned(&self, label: &Label) -> bool {
        // An operation that was unrolled has launches such as `map1-2`, and one with a split range `map1-split`.
        let name = label.to_string();
        let is_own_suffix = |suffix: &str| suffix == "split" || suffix.parse::<u32>().is_ok();
        let is_own = |rest: &str| rest.is_empty() || rest.strip_prefix('-').is_some_and(is_own_suffix);
        self.pinned.iter().any(|pinned| pinned.strip_prefix(&name).is_some_and(is_own))
    }

    fn note_fused(&mut self, origin: &Origin, what: String) {
        self.notes.push(Note { origin: origin.clone(), text: format!("at large sizes, {what}") });
        self.has_fused = true;
    }

    fn sizes(&self) -> Sizes<'_> {
        Sizes { host: &self.host, shapes: self.shapes }
    }
}

/// The label of a pipeline, from its last stage.
fn pipeline_label(last: &Stmt) -> Label {
    last.label.of_kind(LabelKind::Pipeline).derived("tiles")
}

/// Such as "`a` and `b` are".
fn describe(producers: &[Stmt], function: &Function) -> String {
    let name = |stmt: &Stmt| match stmt.results.iter().find_map(|result| function.names.get(result)) {
        Some(name) => format!("`{name}`"),
        None => format!("the result of `{}`", stmt.label),
    };
    let mut names: Vec<String> = producers.iter().map(name).collect();
    match names.pop() {
        Some(last) if !names.is_empty() => format!("{} and {last} are", names.join(", ")),
        last => format!("{} is", last.unwrap_or_default()),
    }
}
