//! The code of a plan at each stage.

use rustc_hash::FxHashSet;

use super::Stage;
use super::focus::{SelectedLaunch, SelectedVariant, Selection};
use super::host_text::HostText;
use super::text::{Lines, distinct};
use crate::host_ir::Kernel;
use crate::plan::Likelihood;

pub(super) fn emit(selection: &Selection<'_>, stage: Stage) -> String {
    let mut out = Lines::default();
    out.comment(selection.title());
    match stage {
        Stage::Ir => ir(selection, &mut out),
        Stage::Host => host(selection, &mut out),
        Stage::Kernel => kernels(selection, |kernel| kernel.listing.to_string(), &mut out),
        Stage::OpenCl => {
            prelude(selection, &mut out);
            kernels(selection, |kernel| kernel.own_text().into(), &mut out);
        }
    }
    for selected in selection.launches.iter().filter(|selected| selected.variants.is_empty()) {
        out.blank();
        out.comment(format_args!("This call does not run {}.", selected.launch.name));
    }
    out.finish()
}

/// The whole entry, or the part of it that each named launch computes.
fn ir(selection: &Selection<'_>, out: &mut Lines) {
    let ir = &selection.plan.ir;
    if !selection.is_by_name {
        for function in ir.helpers.iter().chain([&*ir.entry]) {
            out.blank();
            out.verbatim(&function.text(&ir.helpers));
        }
        return;
    }
    for SelectedLaunch { launch, .. } in &selection.launches {
        if let Some(spec) = launch.spec() {
            out.blank();
            out.comment(format_args!("{} at {}", launch.name, launch.origin.as_ref()));
            out.verbatim(&spec.text(&ir.helpers));
        }
    }
}

fn host(selection: &Selection<'_>, out: &mut Lines) {
    let mut text = HostText::new(selection, out);
    if !selection.is_by_name {
        text.program();
    }
    for selected in &selection.launches {
        for SelectedVariant { variant, .. } in &selected.variants {
            text.variant(selected.launch, variant);
        }
    }
}

/// Starts the part about one variant.
fn heading(selected: &SelectedLaunch<'_>, shown: &SelectedVariant<'_>, out: &mut Lines) {
    let launch = selected.launch;
    let doubt = match shown.likelihood {
        None | Some(Likelihood::Certain) => "",
        Some(Likelihood::Likely) => ", which is likely to run",
        Some(Likelihood::Possible) => ", which may run",
    };
    out.blank();
    out.comment(format_args!("{} at {}, variant `{}`{doubt}", launch.name, launch.origin.as_ref(), shown.variant.name));
    if let Err(limit) = shown.variant.code() {
        out.comment(format_args!("It has no code: {limit}"));
    }
}

fn kernels_of<'a>(shown: &SelectedVariant<'a>) -> &'a [Kernel] {
    shown.variant.code().map_or(&[], |code| &code.kernels)
}

/// The pragmas, macros and functions that the kernels use, each once.
fn prelude(selection: &Selection<'_>, out: &mut Lines) {
    out.blank();
    let kernels = selection.launches.iter().flat_map(|selected| &selected.variants).flat_map(kernels_of);
    for piece in distinct(kernels.flat_map(Kernel::prelude)) {
        out.verbatim(piece);
    }
}

/// The kernels of each variant. One that several variants share is written only for the first.
fn kernels(selection: &Selection<'_>, text_of: fn(&Kernel) -> String, out: &mut Lines) {
    let mut written = FxHashSet::default();
    for selected in &selection.launches {
        for shown in &selected.variants {
            heading(selected, shown, out);
            for kernel in kernels_of(shown) {
                legend(kernel, out);
                if written.insert(kernel.own_text()) {
                    out.verbatim(&text_of(kernel));
                } else {
                    out.comment(format_args!("It uses {} from above.", kernel.name));
                }
                out.blank();
            }
        }
    }
}

/// Says what the program calls a kernel's parameters.
fn legend(kernel: &Kernel, out: &mut Lines) {
    let names: Vec<String> = kernel.legend.iter().map(|it| format!("{} is `{}`", it.parameter, it.source)).collect();
    if !names.is_empty() {
        out.comment(names.join(", "));
    }
}
