//! Accesses to some lanes of adjacent elements, where the target has instructions that leave the others' memory alone.

use super::contiguous_start;
use crate::kernel::Reg;
use crate::lower::values::Region;
use crate::machine::Machine;

/// A driver may keep a private array of up to this size in registers, unless a masked access takes its address. A guess.
const MOST_ELEMENTS_IN_REGISTERS: i64 = 64;

/// The first lane's address, if one masked access can serve all the lanes.
pub(crate) fn masked_start<'k>(
    region: &Region<'k>,
    address: Reg<'k>,
    mask: Reg<'k>,
    machine: &Machine<'_>,
) -> Option<Reg<'k>> {
    let element = region.buffer.element.scalar;
    let has_instruction =
        mask.width() == address.width() && machine.masks_accesses(address.width(), element.bytes() as u32);
    let may_be_in_registers = region.capacity.as_integer().is_some_and(|len| len <= MOST_ELEMENTS_IN_REGISTERS);
    if has_instruction && (region.buffer.is_global() || !may_be_in_registers) {
        contiguous_start(address)
    } else {
        None
    }
}
