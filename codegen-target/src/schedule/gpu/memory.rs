//! Schedules that change where the data lies: sampled arrays in images, and a scatter's stores in windows.

use super::{ASSUMED_LENGTH, Gpu};
use crate::host_ir::Expr;
use crate::ir::{Places, Sink};
use crate::schedule::candidate::Candidate;
use crate::schedule::{Nesting, PassedOver, Schedule, SimtTiles, VariantKind};

/// An image pays for its copy once each element is sampled this often. A guess.
const SAMPLES_PER_TEXEL: u32 = 4;
/// Drivers report the compute units' own caches. A window is this many times larger, to match the cache that they
/// share. Timed with `invert`.
const WINDOW_PER_REPORTED_CACHE: u64 = 4;
/// The bounds on a window. They are guesses.
const LEAST_WINDOW_MIB: u32 = 4;
const MOST_WINDOW_MIB: u64 = 64;
/// A smaller base nearly fits the cache, and a larger one takes too many passes. They are guesses.
const LEAST_WINDOWS: u32 = 2;
const WINDOWS_LIMIT: u32 = 16;
/// Stores meet in a cache line only if there is at least one for this many elements of the base. A guess.
const MOST_ELEMENTS_PER_STORE: u32 = 2;
/// Each pass runs the body again, so it may cost at most this. A guess.
const MOST_REPEATED_COST: f64 = 24.0;
/// The successive groups' work that one group does in a pass. Timed with `invert`.
const WINDOW_GROUP_ITERATIONS: u32 = 4;

impl Gpu<'_> {
    /// The same tiles in a pass for each window, for a cheap scatter that fills much of a base larger than the cache.
    pub(super) fn with_windows(&self, whole: &Candidate) -> Option<Candidate> {
        let problem = self.problem;
        let stage = problem.spec.stage();
        let Schedule::SimtTiles(tiles) = &whole.schedule else { return None };
        let cache_bytes = problem.machine.target.cache_bytes();
        let window_mib = (cache_bytes.saturating_mul(WINDOW_PER_REPORTED_CACHE) >> 20).min(MOST_WINDOW_MIB) as u32;
        let is_plain_scatter =
            matches!(stage.sink, Sink::Scatter { places: Places::Any, .. }) && stage.outputs.len() == 1;
        let is_cheap = tiles.aligned && problem.structure.cost <= MOST_REPEATED_COST;
        if !is_plain_scatter || !is_cheap || window_mib < LEAST_WINDOW_MIB {
            return None;
        }
        let tiles =
            SimtTiles { window_mib: Some(window_mib), group_iterations: WINDOW_GROUP_ITERATIONS, ..tiles.clone() };
        let reason =
            format!("stores to {window_mib} MiB at a time meet in the cache, judging by cache_bytes = {cache_bytes}");
        let base_bytes = stage.bins().times(problem.spec.value_bytes());
        let candidate = Candidate { guards: whole.guards.clone(), ..Candidate::new("windows", tiles, reason) }
            .named(format!("windows of {}", whole.name))
            .when(base_bytes.ge((LEAST_WINDOWS * window_mib) << 20))
            .when(base_bytes.lt((WINDOWS_LIMIT * window_mib) << 20))
            .when(problem.elements().times(MOST_ELEMENTS_PER_STORE).ge(stage.bins()));
        Some(candidate)
    }

    /// If the body samples, adds a candidate that reads images, or else says why it cannot.
    pub(super) fn add_images(&self, candidates: &mut Vec<Candidate>, passed_over: &mut Vec<PassedOver>) {
        const RULE: &str = "images";
        let problem = self.problem;
        let machine = problem.machine;
        if problem.structure.sampled.is_empty() {
            return;
        }
        if let Err(rule) = problem.check_images() {
            let reason = format!("samples from a buffer: {rule}");
            passed_over.push(PassedOver { name: RULE.into(), kind: VariantKind::Default, reason });
            return;
        }
        let limits = machine.target.image_limits().expect("they were checked");
        let filter = if machine.filters_images() { "filtered by the hardware" } else { "interpolated exactly" };
        let reason = format!(
            "samples, {filter}, come from images up to max_2d = {:?} and max_3d = {:?}, and past them from a buffer",
            limits.max_2d, limits.max_3d
        );
        let mut images = Candidate::new(RULE, SimtTiles { images: true, ..self.single_element_tiles() }, reason);

        // Exact interpolation fetches each corner, which a cached buffer did three times as fast in `raycast`.
        if machine.target.has_cache() && !machine.filters_images() {
            let cache = match machine.target.known_cache_bytes() {
                Some(bytes) => format!("cache_bytes = {bytes}"),
                None => "the cache that its driver does not report".into(),
            };
            images.reason += &format!("; with {cache} a buffer is faster, so this is left to the tuner");
            candidates.push(Candidate { is_spare: true, ..images });
        } else {
            let texels = Expr::sum(problem.images().map(|(_, shape)| Expr::product(shape)));
            let assumed_length = if problem.structure.has_loop { ASSUMED_LENGTH } else { 1 };
            let samples_per_element = problem.inner_length(Nesting::Outermost).unwrap_or(assumed_length.into());
            let samples = problem.elements().times(samples_per_element);
            candidates.insert(0, images.when(samples.ge(texels.times(SAMPLES_PER_TEXEL))));
        }
    }
}
