//! What SQL cannot reach below a watched SQLite handle.

use std::ffi::c_void;
use std::sync::OnceLock;

use super::PdoWatch;
use crate::os::symbols;
use crate::zend::sys;

type SetRowId = unsafe extern "C" fn(*mut c_void, i64);

impl PdoWatch {
    /// Does nothing where SQLite is linked in with its symbols hidden.
    pub fn forget_last_row_id(&self) {
        static SET_ROW_ID: OnceLock<Option<SetRowId>> = OnceLock::new();
        let Some(database) = self.0.client_slot(c"sqlite") else { return };
        // SAFETY: the function of this name has this signature, and the database is open.
        unsafe {
            let set = SET_ROW_ID.get_or_init(|| {
                let found =
                    symbols::find_beside(std::ptr::from_ref(self.0.driver).cast(), c"sqlite3_set_last_insert_rowid");
                found.map(|found| std::mem::transmute::<*mut c_void, SetRowId>(found.as_ptr()))
            });
            set.iter().for_each(|set| set(database.read(), 0));
        }
    }

    /// Rises with each closure that becomes an SQL function or a collation.
    pub fn callbacks(&self) -> usize {
        let (handle, Some(list)) = (self.0.handle.get(), self.0.driver.get_gc) else { return 0 };
        if handle.is_null() {
            return 0;
        }
        // SAFETY: the handle is live. The buffer only borrows values, and the collector is not using it,
        // because that runs no code of ours but `Trace` while it does.
        unsafe {
            let buffer = sys::zend_get_gc_buffer_create();
            list(handle, buffer.cast());
            ((*buffer).cursor.addr() - (*buffer).start.addr()) / size_of::<sys::Raw>()
        }
    }
}
