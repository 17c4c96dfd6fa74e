//! Making entries: from a program, for the device or for another target, or from a ready plan.

use std::sync::Arc;

use cltailor_clinfo::{Endianness, Requirements, Target};
use cltailor_codegen_target::plan::Plan;
use cltailor_codegen_target::{Options, Program, specialize};

use super::cache::Key;
use super::device_scalars::Recipe;
use super::loaded::Loaded;
use super::reference::Reference;
use super::{Code, Entry};
use crate::{Device, Result, TuningFile};

pub(crate) fn requirements(program: &Program, entry: Option<&str>) -> Result<Requirements> {
    Ok(program.requirements(entry)?)
}

fn check_byte_order(big_endian: bool, device: &Target) -> Result<()> {
    let endianness = Some(if big_endian { Endianness::Big } else { Endianness::Little });
    Ok(Requirements { endianness, ..Requirements::default() }.check(device)?)
}

impl Device {
    /// Specializes an entry for this device, with its [stored tuning](crate::OpenOptions::tuning).
    /// `None` stands for a program's only entry.
    ///
    /// Kernels are generated and built, or taken from the cache, by the first call that needs them or by
    /// [`Entry::prepare`]. Loading the same source again with the same options and tuning gives the entry as it stands.
    pub fn load(&self, program: &Program, entry: Option<&str>, options: &Options) -> Result<Entry> {
        if self.is_host() {
            let reference = Reference::new(program, program.signature(entry)?, options);
            return Ok(Entry { device: self.clone(), code: Code::Reference(Arc::new(reference)) });
        }
        self.load_for(None, program, entry, options)
    }

    /// Loads the code made for another target: its shapes, with only the capabilities that this device has too.
    pub fn load_as(&self, target: &Target, program: &Program, entry: Option<&str>, options: &Options) -> Result<Entry> {
        self.load_for(Some(target), program, entry, options)
    }

    /// Drops the entries that are kept for the next load. Those that the caller holds stay usable.
    pub fn forget_entries(&self) {
        self.stream.as_ref().inspect(|stream| stream.entries.clear());
    }

    /// Finds or makes the entry for another target, or with `None` for the device's own.
    fn load_for(
        &self,
        target: Option<&Target>,
        program: &Program,
        entry: Option<&str>,
        options: &Options,
    ) -> Result<Entry> {
        let stream = self.opencl("running the code made for a target")?;
        let name = &program.signature(entry)?.name;
        let tuning = stream.context.tuning.as_ref().map(TuningFile::contents).transpose()?;
        let key = Key { program, entry: name, target, options, tuning: tuning.as_ref().map(|it| it.digest()) };
        if let Some(loaded) = stream.entries.find(&key) {
            return Ok(Entry { device: self.clone(), code: Code::Plan(loaded) });
        }

        let own = stream.context.info.target();
        let target = target.map_or_else(|| Ok(own.clone()), |other| self.adapt(other, program, entry, options))?;
        let mut options = options.clone();
        if let Some(tuning) = tuning {
            tuning.apply(program, entry, &target, Some(own), &mut options)?;
        }
        let plan = specialize(program, entry, &target, &options)?;
        let loaded = Arc::new(Loaded::new(plan, Some(Recipe::new(program.clone(), target, options))));
        stream.entries.insert(&key, loaded.clone());
        Ok(Entry { device: self.clone(), code: Code::Plan(loaded) })
    }

    /// Another target, without the capabilities that this device lacks.
    pub(crate) fn adapt(
        &self,
        target: &Target,
        program: &Program,
        entry: Option<&str>,
        options: &Options,
    ) -> Result<Target> {
        let own = self.opencl("running the code made for a target")?.context.info.target();
        check_byte_order(target.is_big_endian(), own)?;
        program.requirements_with(entry, options)?.check(own)?;
        Ok(target.on_device(own))
    }

    pub(crate) fn with_tuning(
        &self,
        program: &Program,
        entry: Option<&str>,
        target: &Target,
        options: &Options,
    ) -> Result<Options> {
        let mut options = options.clone();
        if let Some(file) = self.stream.as_ref().and_then(|stream| stream.context.tuning.as_ref()) {
            file.apply(program, entry, target, self.target(), &mut options)?;
        }
        Ok(options)
    }

    pub(crate) fn entry(&self, plan: Plan) -> Result<Entry> {
        let context = &self.opencl("a plan")?.context;
        check_byte_order(plan.big_endian, context.info.target())?;
        Ok(Entry { device: self.clone(), code: Code::Plan(Arc::new(Loaded::new(plan, None))) })
    }
}
