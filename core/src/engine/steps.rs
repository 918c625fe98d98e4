//! The order of a borrow's steps before it waits.

use super::admission::Admission;

/// What a caller does at each step. `None` means that it was not served.
pub trait FirstSteps {
    type Served;
    type Error;

    /// Asks [`super::admit`].
    fn admit(&mut self, has_looked: bool) -> Result<Admission, Self::Error>;

    fn take_idle(&mut self) -> Result<Option<Self::Served>, Self::Error>;

    fn build(&mut self) -> Result<Option<Self::Served>, Self::Error>;

    /// For a caller that may neither take nor build.
    fn find_other_way(&mut self) -> Result<Option<Self::Served>, Self::Error>;
}

pub fn take_first_steps<C: FirstSteps>(caller: &mut C) -> Result<Option<C::Served>, C::Error> {
    // 1. Below minSize, build a new one. Or wait, if earlier callers are owed all that is free.
    match caller.admit(false)? {
        Admission::Build(_) => return caller.build(),
        Admission::Take => {}
        Admission::Wait(_) | Admission::Refuse(_) => return caller.find_other_way(),
    }
    // 2. Take an idle one, and evict the expired on the way.
    if let Some(served) = caller.take_idle()? {
        return Ok(Some(served));
    }
    // 3. Below maxSize, build a new one.
    match caller.admit(true)? {
        Admission::Build(_) => caller.build(),
        _ => caller.find_other_way(),
    }
}
