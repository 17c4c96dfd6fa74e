//! Turns a kernel spec and a schedule into kernels, and the steps that dispatch them.

mod body;
mod chunks;
mod grid;
mod job;
mod keyed;
mod launch;
mod partials;
mod prefix;
mod scatter;
mod tile;

pub(crate) use launch::{Helpers, Request, lower};
