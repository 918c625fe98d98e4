//! Telling tasks apart.

use std::cell::RefCell;

use super::coroutine;
use crate::peers::{COROUTINE, EVENT_LOOP, FIBER_LOCAL};
use crate::zend::declare::FIBER;
use crate::zend::frames::{TaskId, current_task};
use crate::zend::{Callback, Object, Outcome, Value, request, weak_reference};

/// The tasks that are inside some piece of work.
#[derive(Default)]
pub struct Tasks(RefCell<Vec<TaskId>>);

impl Tasks {
    pub fn contains(&self, task: TaskId) -> bool {
        self.0.borrow().contains(&task)
    }

    pub fn has_current(&self) -> bool {
        !self.0.borrow().is_empty() && self.contains(current_task())
    }

    /// Lists the current task while `work` runs.
    pub fn during<T>(&self, work: impl FnOnce(TaskId) -> T) -> T {
        let task = current_task();
        self.0.borrow_mut().push(task);
        let result = work(task);
        let mut tasks = self.0.borrow_mut();
        tasks.iter().rposition(|other| *other == task).map(|index| tasks.swap_remove(index));
        result
    }
}

/// Recognises a task later, when it may have ended and left its `TaskId` to another.
#[derive(PartialEq)]
pub struct TaskMark {
    coroutine: Option<i64>,
    fiber: Option<Object>,
}

impl TaskMark {
    pub fn current() -> Outcome<Self> {
        let coroutine = COROUTINE.loaded().map_or(Ok(None), |_| coroutine::current_coroutine())?;
        let fiber = FIBER.call_named(c"getcurrent", &[])?.into_object();
        Ok(Self { coroutine: coroutine.and_then(|id| id.as_int()), fiber: fiber.as_ref().map(mark_of).transpose()? })
    }

    pub fn is_in_coroutine(&self) -> bool {
        self.coroutine.is_some()
    }

    pub fn is_in_fiber(&self) -> bool {
        self.fiber.is_some()
    }
}

/// PHP keeps one weak reference for each object. Revolt runs one task after another in the same Fiber,
/// and clears its Fiber-local values between them.
fn mark_of(fiber: &Object) -> Outcome<Object> {
    let weak = weak_reference(fiber)?;
    if EVENT_LOOP.loaded().is_none() || FIBER_LOCAL.load()?.is_none() {
        return Ok(weak);
    }
    if let Some(local) = request::attachment(fiber).and_then(Value::into_object)
        && !local.call_named(c"get", &[])?.is_null()
    {
        return Ok(local);
    }
    let local = FIBER_LOCAL.construct(&[Callback::new(&weak, |_, _| Ok(()))?.into_closure()])?;
    local.call_named(c"set", &[true.into()])?;
    request::attach(fiber, (&local).into()).map(|()| local)
}
