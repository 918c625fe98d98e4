//! Stands in for `attributes.rs` in a PHP that lacks PDO's headers, where no handle is watched.

pub enum WatchedPdo {}

impl WatchedPdo {
    pub fn expire_statements(&self) {}

    pub fn forget_use(&self) {}

    pub fn was_used(&self) -> bool {
        match *self {}
    }

    pub fn is_attached(&self) -> bool {
        match *self {}
    }

    pub fn is_held(&self, _references: usize) -> bool {
        match *self {}
    }
}
