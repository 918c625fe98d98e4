//! `Driver\Database`. Its methods lead into `pool/database`.

use std::cell::RefCell;

use crate::drivers::transaction::Mode;
use crate::enums::{ISOLATION, Isolation};
use crate::pool::database::Database;
use crate::pool::members::ABSTRACT_POOL_BY_NAME;
use crate::pool::{Pool, forks};
use crate::zend::declare::*;
use crate::zend::{Args, Enum, Instance, Native, Outcome, Value, discard, own_handlers, traces};

const WORK: Param = param(c"work", CALLABLE);

members!(SIGNATURES: Signature {
    CONSTRUCT = public(c"__construct", &[param(c"pool", instance_of(&ABSTRACT_POOL_BY_NAME))], UNTYPED);
    RUN = public(c"run", &[WORK], MIXED);
    TRANSACTION = public(
        c"transaction",
        &[
            WORK,
            optional(c"attempts", INT, c"1"),
            optional(c"isolation", instance_of(&ISOLATION).or(NULL), c"null"),
            optional(c"readOnly", BOOL, c"false"),
        ],
        MIXED,
    );
    AFTER_COMMIT = public(c"afterCommit", &[param(c"callback", CALLABLE)], VOID);
    IN_TRANSACTION = public(c"inTransaction", &[], BOOL);
});

pub static DATABASE: Class = Class {
    methods: &[
        method!(CONSTRUCT, |this: &This, args| discard(this.data().pool.replace(Pool::cast(args.object(0)).cloned()))),
        method!(RUN, |this: &This, args| Database(&pool_of(this)?).run(&args.all()[0])),
        method!(TRANSACTION, transaction),
        method!(AFTER_COMMIT, |this: &This, args| Database(&pool_of(this)?).after_commit(args.value(0))),
        method!(IN_TRANSACTION, |this: &This, _| Ok(Database(&pool_of(this)?).is_in_transaction())),
    ],
    storage: storage::<DatabaseData>(),
    ..class(Kind::Sealed, c"Windwalker\\Pool\\Driver\\Database")
};

#[derive(Default)]
pub struct DatabaseData {
    pool: RefCell<Option<Pool>>,
}

traces!(DatabaseData { pool });

impl Native for DatabaseData {
    own_handlers!(DatabaseData);

    fn cloned(&self, original: &Self) {
        self.pool.replace(original.pool.borrow().clone());
    }
}

type This = Instance<DatabaseData>;

fn pool_of(this: &This) -> Outcome<Pool> {
    let pool = this.data().pool.borrow().clone();
    let pool = pool.ok_or_else(|| ERROR.throw("This Database has no pool, because its constructor has not run."))?;
    forks::enter(&pool).map(drop).map(|()| pool)
}

fn transaction(this: &This, args: &Args) -> Outcome<Value> {
    let attempts = args.int(1).unwrap_or(1);
    if attempts < 1 {
        return Err(
            VALUE_ERROR.throw(format_args!("The attempts of transaction() must be 1 or more, {attempts} given"))
        );
    }
    let isolation = args.optional_object(2).and_then(|given| Isolation::CASES.into_iter().find(|case| case.is(given)));
    Database(&pool_of(this)?).transaction(&args.all()[0], attempts, Mode { isolation, is_read_only: args.flag(3) })
}
