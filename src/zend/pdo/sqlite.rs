//! What SQL cannot reach below a watched SQLite handle.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::OnceLock;

use super::PdoWatch;
use crate::os::symbols::functions;

functions!(Sqlite {
    sqlite3_set_last_insert_rowid: fn(*mut c_void, i64);
});

impl PdoWatch {
    /// Does nothing where SQLite is linked in with its symbols hidden.
    pub fn forget_last_row_id(&self) {
        static FUNCTIONS: OnceLock<Option<Sqlite>> = OnceLock::new();
        let Some(database) = self.0.client_slot(c"sqlite") else { return };
        let functions = FUNCTIONS.get_or_init(|| Sqlite::beside(std::ptr::from_ref(self.0.driver).cast()));
        // SAFETY: the database is open.
        functions.iter().for_each(|sqlite| unsafe { (sqlite.sqlite3_set_last_insert_rowid)(database.read(), 0) });
    }

    /// Changes with each SQL function or collation that is added.
    pub fn callbacks(&self) -> [usize; 2] {
        /// The driver's data, which has no installed header. Two lists follow the database and the last error.
        #[repr(C)]
        struct Data {
            database_and_error: [usize; 4],
            functions_and_collations: [usize; 2],
        }
        // SAFETY: the slot is the start of the driver's data, which is at least this long.
        let read = |slot: NonNull<_>| unsafe { slot.cast::<Data>().as_ref().functions_and_collations };
        self.0.client_slot(c"sqlite").map(read).unwrap_or_default()
    }
}
