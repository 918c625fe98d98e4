//! Safe wrappers over the operating system. They know no pool and no PHP.

pub mod bell;
pub mod clock;
pub mod fork;
pub mod futex;
pub mod imports;
pub mod libpq;
pub mod locks;
pub mod mapping;
pub mod parents_only;
pub mod peers;
pub mod socket;
pub mod symbols;
#[cfg(target_os = "linux")]
pub mod termination;
pub mod thread;
pub mod tls;

/// Forked workers start with the same generator, and must not act in step.
pub fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(fastrand::u64(..) ^ clock::monotonic() as u64)
}
