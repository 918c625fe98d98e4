//! Coroutines and Fibers: who is running, and suspending, resuming and starting tasks. Nothing here knows a pool.

#![deny(unsafe_code)]

pub mod coroutine;
pub mod revolt;
pub mod scheduler;
pub mod task;
