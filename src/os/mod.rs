//! Safe wrappers over the operating system. They know no pool and no PHP.

pub mod clock;
pub mod fork;
mod library;
pub mod locks;
pub mod mapping;
pub mod signals;
