//! What the emitter needs for a kernel of several stages, whose arrays are only windows.

use super::Emitter;
use super::arrays::Array;
use crate::ScalarType;
use crate::host_ir::Expr;
use crate::ir::Value;
use crate::kernel::Reg;
use crate::lower::values::Region;

impl<'k> Emitter<'k> {
    /// Emits code for one stage of the kernel, as if that were all of it. No value that it makes is used afterward.
    pub fn in_stage(&mut self, stage: usize, emit: impl FnOnce(&mut Self)) {
        let (whole, builder) = (self.variant, self.builder);
        self.variant = &whole.stages[stage];
        self.source = self.variant.source();
        builder.place(&[], builder.fragment(|| emit(self)).0);
        self.variant = whole;
        self.source = whole.source();
    }

    /// Global memory for a window of this work-item's.
    pub fn window_scratch(&self, scalar: ScalarType, len: &Expr) -> Region<'k> {
        self.global_scratch(scalar.into(), len)
    }

    /// Has later stages read an array from a window, in whose memory the axes have the lengths `pitches`.
    ///
    /// `region` starts where the array's first element would be. Nothing may write there while those stages run.
    pub fn bind_window(&mut self, array: Value, region: &Region<'k>, pitches: Vec<Reg<'k>>) {
        let dims = self.dims(array);
        for &size in &dims {
            self.notes.mark_array_size(size);
        }
        let region = Region { buffer: region.buffer.settled(), ..region.clone() };
        self.arrays.insert(array, Array::stored(region, dims));
        self.pitches.insert(array, pitches);
    }
}
