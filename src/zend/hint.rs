//! Tells the compiler which way a branch of the warm path usually goes.
//!
//! `#[cold]` is not enough: LLVM ignores it on a call that is made under `catch_unwind`, as all of ours
//! are. Without these hints it takes the far end of a borrow for rare code, and inlines nothing there.

/// Marks the branch that calls it.
#[inline(always)]
pub fn rarely() {
    std::hint::cold_path();
    // SAFETY: it does nothing. Without it LLVM removes an empty branch, and the hint with it.
    unsafe { std::arch::asm!("", options(nomem, nostack, preserves_flags)) };
}

#[inline(always)]
pub fn likely(condition: bool) -> bool {
    if !condition {
        rarely();
    }
    condition
}

#[inline(always)]
pub fn usually<T>(option: Option<T>) -> Option<T> {
    likely(option.is_some());
    option
}

/// Returns `None` unless the pattern matches, or every condition holds.
macro_rules! need {
    (let $pattern:pat = $value:expr) => {
        let $pattern = $value else {
            $crate::zend::hint::rarely();
            return None;
        };
    };
    ($($condition:expr),+) => { $(if !$crate::zend::hint::likely($condition) { return None; })+ };
}

pub(crate) use need;
