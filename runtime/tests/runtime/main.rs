//! The runtime on a real device.
#![allow(unsafe_code)]

mod arrays;
mod building;
mod cache;
mod calls;
mod handwritten;
mod images;
mod pool;
mod process;
mod profiling;
mod programs;
#[path = "../support/mod.rs"]
mod support;
mod threads;
mod variants;
