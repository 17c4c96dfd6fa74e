//! Launches a pipeline as one kernel of several stages.

use super::Host;
use super::passes::stages_of;
use crate::analysis::{HostSizes, WindowFinder};
use crate::host_ir::{Expr, WaitCause};
use crate::ir::{Parallel, Stmt, Value};
use crate::spec::{Capture, DeviceArray, Location, Stage, StageAxis, Window, WindowAxis};

impl HostSizes for Host<'_> {
    fn scalar(&mut self, value: Value) -> Expr {
        self.fetch(value, WaitCause::Size)
    }

    fn size(&mut self, array: Value, axis: usize) -> Option<Expr> {
        self.shape(array).get(axis).cloned()
    }
}

impl Host<'_> {
    pub(super) fn lower_pipeline(&mut self, stmt: &Stmt, parallel: &Parallel) {
        self.fetch_sizes(stmt);
        self.finish_run();
        let maps = stages_of(&parallel.body).expect("a pass has made sure of its form");
        let (function, alternatives) = (self.function, self.alternatives);
        let finder = WindowFinder::of_chain(function, &alternatives.host_scalars, &maps);
        let pipeline = finder.expect("a pass has found its windows").pipeline(self);

        let mut stages: Vec<Stage> =
            maps.iter().zip(&pipeline.stages).map(|(map, window)| stage(map, window)).collect();
        let mut spec = self.spec_of(stmt, &stmt.inputs(), stages.pop().expect("a pipeline has stages"));
        // An array between two stages has a name and a shape like any other, but the host gives it no memory.
        for (stage, window) in stages.iter_mut().zip(&pipeline.stages) {
            for array in &window.arrays {
                let id = self.registry.variables.new_array();
                if let Some(name) = function.names.get(&array.value) {
                    self.registry.names.name_array(id, name);
                }
                let sizes = window.axes.iter().map(|axis| axis.size.clone()).collect();
                let shape = window.in_array_order(sizes, array.element_shape.clone());
                let location = Location::Memory(DeviceArray { id, shape, at_start: true });
                spec.captures.push(Capture { value: array.value, location: location.clone() });
                stage.outputs.push(location);
            }
        }
        spec.stages.splice(..0, stages);
        spec.pipeline = Some(pipeline);
        self.launch_storing(spec, &stmt.results);
    }
}

/// The stage of a map. It has no outputs yet.
fn stage(map: &Stmt, window: &Window) -> Stage {
    let map = map.op.as_parallel().expect("a stage is a map");
    let mut indices = map.body.params.clone();
    if let Some(axis) = window.picked_axis {
        indices.remove(axis);
    }
    let axis = |(index, axis): (Value, &WindowAxis)| StageAxis { index, extent: axis.size.clone() };
    let axes = indices.into_iter().zip(&window.axes).map(axis).collect();
    match window.picked_axis.and_then(|_| map.picks()) {
        Some(picks) => Stage::picking(axes, picks),
        None => Stage { axes, ..Stage::single_item(map.body.stmts.clone(), map.body.results.clone()) },
    }
}
