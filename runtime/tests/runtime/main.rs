//! The runtime on a real device.
#![allow(unsafe_code)]

mod arrays;
mod building;
mod cache;
mod calls;
mod device_scalars;
mod given_up;
mod handwritten;
mod images;
mod loading;
mod pool;
mod process;
mod profiling;
mod programs;
mod supplied;
#[path = "../support/mod.rs"]
mod support;
mod threads;
mod variants;
