//! Local memory through which work-items hand each other operands.

use crate::kernel::{Buffer, Reg};
use crate::lower::values::{Members, Unrolled};

/// Places for operands. Each place holds every member, in every instance.
pub(crate) struct LocalScratch<'k> {
    members: Vec<Buffer<'k>>,
    instances: u32,
    places: u32,
}

impl<'k> LocalScratch<'k> {
    /// Room for operands of the same types as `like`.
    pub fn new(like: &[Unrolled<'k>], instances: usize, places: u32) -> Self {
        let instances = instances as u32;
        let members = like.iter().map(|member| member.builder().local("", member.ty(), places * instances)).collect();
        Self { members, instances, places }
    }

    pub fn store(&self, place: Reg<'k>, operand: &[Unrolled<'k>]) {
        for (buffer, member) in self.members.iter().zip(operand) {
            for instance in 0..self.instances {
                buffer.store(place + instance * self.places, member.at(instance as usize));
            }
        }
    }

    pub fn load(&self, place: Reg<'k>) -> Members<'k> {
        let load_member =
            |buffer: &Buffer<'k>| (0..self.instances).map(|at| buffer.load(place + at * self.places)).collect();
        self.members.iter().map(load_member).collect()
    }
}
