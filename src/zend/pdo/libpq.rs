//! libpq, below a watched PostgreSQL handle.

use super::{PdoWatch, Shared};
use crate::os::libpq::{Connection, Libpq, Pointer, Status};
use crate::session::watch::ClientId;
use crate::zend::{Object, Outcome, below};

// SAFETY: the slot holds null or the live connection of a live handle. Once that is freed, it behaves as a dead connection.
unsafe impl Connection for Shared {
    fn pointer(&self) -> Pointer {
        // SAFETY: the slot is in the data of a live handle.
        self.client_slot(c"pgsql").map_or(std::ptr::null_mut(), |slot| unsafe { slot.read() })
    }
}

impl Shared {
    pub(super) fn has_unread_postgres_result(&self) -> bool {
        self.client_slot(c"pgsql").is_some()
            && below::libpq::install().is_ok()
            && Libpq(self).status() == Status::Active
    }
}

impl PdoWatch {
    /// `None` for another driver, and where libpq cannot be reached.
    pub fn libpq_client(&self) -> Option<ClientId> {
        self.0.client_slot(c"pgsql").filter(|_| below::libpq::install().is_ok()).map(|_| ClientId::of(self.0.pointer()))
    }

    /// For a handle that has a [`Self::libpq_client`].
    pub fn libpq(&self) -> Libpq<'_> {
        Libpq(&*self.0)
    }

    /// Removes the callback that PHP 8.4 and later can set for the server's notices.
    pub fn forget_notice_callback(&self, pdo: &Object) -> Outcome {
        use crate::zend::{Text, Value, call::invoke, sys};
        // SAFETY: without `__call`, the handler returns null or a method that the handle or its class
        // keeps. An internal one that PHP 8.5 deprecates is the handle's own, so its flag can be lifted.
        unsafe {
            let has_driver_methods = (*pdo.class().as_ptr()).__call.is_null() && self.0.client_slot(c"pgsql").is_some();
            let Some(find) = pdo.handlers().get_method.filter(|_| cfg!(php84) && has_driver_methods) else {
                return Ok(());
            };
            let method = find(&mut pdo.as_ptr(), Text::new("pgsqlSetNoticeCallback").as_ptr(), std::ptr::null());
            if method.is_null() || u32::from((*method).type_) != sys::ZEND_INTERNAL_FUNCTION {
                return crate::zend::check();
            }
            let deprecation = (*method).common.fn_flags & sys::ZEND_ACC_DEPRECATED;
            (*method).common.fn_flags &= !deprecation;
            let removed = invoke(method, Some(pdo), pdo.class(), &[Value::NULL], None);
            (*method).common.fn_flags |= deprecation;
            removed.map(drop)
        }
    }
}
