//! Seeded property tests. A failure names its seed.

mod containers;
mod exposition;
mod rules;
