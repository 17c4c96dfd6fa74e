//! Building generated kernels together.
//!
//! A driver has a fixed cost for each program, so the kernels that a call needs go to it as one. They are still looked
//! up one by one, by a digest of each kernel's own text: first among the programs that the device's entries hold, and
//! then in the cache, where a small file for each kernel names the program that it was built in. Equal kernels are
//! therefore built once, and after an edit only the kernels that changed form a new program.
//!
//! If the driver refuses a batch, each of its kernels is built alone, so that only the one at fault is refused.

use std::sync::Arc;

use cltailor_clinfo::Defect;
use cltailor_codegen_target::plan::Kernel;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cache::Digest;
use super::trampoline::Trampoline;
use super::{BuiltProgram, Source, built_ins};
use crate::context::Context;
use crate::{Error, Result};

/// The most kernels in one program. By then the fixed cost is a small part, and a larger program would only make a
/// refusal, or loading it for a few of its kernels, cost more.
const LARGEST_BATCH: usize = 64;

/// A kernel that is to be built.
pub(crate) struct Request<'a> {
    pub kernel: &'a Kernel,
    /// The name of its launch, for messages. The kernel's own name is only a hash.
    pub launch: &'a str,
}

/// A kernel, with what it is looked up by.
#[derive(Clone, Copy)]
struct Member<'a> {
    kernel: &'a Kernel,
    launch: &'a str,
    digest: Digest,
}

/// Where the declarations of OpenCL C's built-in functions come from.
#[derive(Clone, Copy, PartialEq)]
enum Header {
    Drivers,
    /// From [`built_ins`], where that is quicker and declares enough.
    Shortest,
}

impl Context {
    /// For each kernel of an entry, a program that holds it, or the reason why there is none.
    pub fn build_kernels(&self, entry: &str, requests: &[Request]) -> Vec<Result<Arc<BuiltProgram>>> {
        if let Err(error) = self.check() {
            return vec![Err(error); requests.len()];
        }
        let mut digests = Vec::new();
        let mut seen = FxHashSet::default();
        let mut programs = FxHashMap::default();
        let mut missing = Vec::new();
        for &Request { kernel, launch } in requests {
            let digest = self.key(&Source { name: entry, text: &kernel.source, options: &kernel.options }).digest();
            digests.push(digest);
            if !seen.insert(digest) {
                continue;
            }
            match self.find_built(digest) {
                Some(program) => _ = programs.insert(digest, Ok(program)),
                None => missing.push(Member { kernel, launch, digest }),
            }
        }

        for batch in &self.form_batches(missing) {
            let together = self.build_batch(entry, batch, Header::Shortest);
            for &member in batch {
                let program = match &together {
                    Err(error) if self.may_build_apart(batch, error) => {
                        tracing::debug!("`{}` is built alone because {error}", member.launch);
                        self.build_batch(entry, &[member], Header::Drivers)
                    }
                    outcome => outcome.clone(),
                };
                programs.insert(member.digest, program);
            }
        }
        digests.iter().map(|digest| programs[digest].clone()).collect()
    }

    /// Puts each kernel into the first batch that can take it.
    fn form_batches<'a>(&self, members: Vec<Member<'a>>) -> Vec<Vec<Member<'a>>> {
        // A kernel's tables fit a GPU's constant memory, but NVIDIA's limit is on all the tables of a program.
        let has_tables = |member: &Member| !self.traits.is_cpu && member.kernel.own_text().starts_with("constant ");
        let mut batches: Vec<Vec<Member>> = Vec::new();
        for member in members {
            let can_take = |batch: &[Member]| {
                batch.len() < LARGEST_BATCH
                    && batch[0].kernel.options == member.kernel.options
                    && !(has_tables(&member) && batch.iter().any(has_tables))
            };
            match batches.iter().position(|batch| can_take(batch)) {
                Some(index) => batches[index].push(member),
                None => batches.push(vec![member]),
            }
        }
        batches
    }

    /// Whether a kernel of a refused batch may fare better alone and with the driver's own header.
    fn may_build_apart(&self, batch: &[Member], error: &Error) -> bool {
        match error {
            Error::Build { .. } => batch.len() > 1 || self.has_defect(Defect::ParsesWholeHeader),
            Error::Driver { .. } => batch.len() > 1,
            _ => false,
        }
    }

    /// A program that holds a kernel, if one is in use or in the cache.
    fn find_built(&self, kernel: Digest) -> Option<Arc<BuiltProgram>> {
        let in_use = |digest| self.builder.in_use.lock().get(&digest)?.upgrade();
        if let Some(program) = in_use(kernel) {
            return Some(program);
        }
        let digest = self.builder.cache.as_ref()?.program_of(kernel)?;
        let program = match in_use(digest) {
            Some(program) => program,
            None => Arc::new(self.load_program(digest)?),
        };
        self.share(&program, &[digest, kernel]);
        Some(program)
    }

    /// Builds kernels that have the same options as one program, and saves it.
    fn build_batch(&self, entry: &str, batch: &[Member], header: Header) -> Result<Arc<BuiltProgram>> {
        let kernels: Vec<&Kernel> = batch.iter().map(|member| member.kernel).collect();
        let mut text = Kernel::program(kernels.iter().copied());
        let mut options = kernels[0].options.clone();
        let mut notes = Vec::new();
        if self.has_defect(Defect::LinksEachKernel)
            && let Some(trampoline) = Trampoline::append_to(&mut text, &kernels)
        {
            notes = trampoline.to_notes();
        }
        if header == Header::Shortest
            && self.has_defect(Defect::ParsesWholeHeader)
            && let Some(declarations) = built_ins::declarations_for(&text)
        {
            text.insert_str(0, &declarations);
            options.push_str(built_ins::SKIP_HEADER);
        }
        let name = match batch {
            [only] => format!("{} of {entry}", only.launch),
            _ => format!("{} kernels of {entry}", kernels.len()),
        };
        let source = Source { name: &name, text: &text, options: &options };
        let program = Arc::new(self.build_program(&source, |_| Ok(notes))?);
        self.builder.stats.lock().kernels_from_source += batch.len() as u64;

        let digest = self.key(&source).digest();
        let members: Vec<Digest> = batch.iter().map(|member| member.digest).collect();
        self.share(&program, &[digest]);
        self.share(&program, &members);
        if let Some(cache) = &self.builder.cache {
            cache.store_members(digest, &members);
        }
        Ok(program)
    }

    /// Lets the device's other entries find a program by some digests, for as long as any of them holds it.
    fn share(&self, program: &Arc<BuiltProgram>, digests: &[Digest]) {
        let mut in_use = self.builder.in_use.lock();
        if in_use.len() + digests.len() > in_use.capacity() {
            in_use.retain(|_, program| program.strong_count() > 0);
        }
        for &digest in digests {
            in_use.insert(digest, Arc::downgrade(program));
        }
    }
}
