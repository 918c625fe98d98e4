//! Watches what one phpredis object sends, through a filter on its stream.

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::os::fd::RawFd;
use std::ptr;
use std::rc::Rc;

use parking_lot::Mutex;

use super::entry::contain_panic;
use super::sys::*;
use super::{Object, sys};
use crate::engine::Nanos;
use crate::os::socket::Socket;

/// Keeps nothing alive.
pub struct RedisWatch(Rc<Shared>);

struct Shared {
    /// Null once it is closed. phpredis opens another whenever it reconnects.
    stream: Cell<*mut php_stream>,
    observer: Box<Observer>,
    has_failed_read: Cell<bool>,
}

type Observer = dyn Fn(&[u8]);

static FILTER: Operations =
    Operations(php_stream_filter_ops { filter: Some(pass_on), dtor: Some(detach), label: c"windwalker_pool".as_ptr() });

struct Operations(php_stream_filter_ops);

// SAFETY: it points only to functions and a constant.
unsafe impl Sync for Operations {}

/// phpredis has no header. Its object follows a pointer to its state, which begins with the stream.
fn state_of(redis: &Object) -> Option<ptr::NonNull<*mut php_stream>> {
    let has_one = redis.handlers().offset as usize == size_of::<usize>() && redis.class().extends_builtin("Redis");
    // SAFETY: the offset shows that one word precedes the object, which in every release of phpredis is
    // null or points to its state.
    has_one.then(|| unsafe { redis.as_ptr().cast::<*mut *mut php_stream>().sub(1).read() }).and_then(ptr::NonNull::new)
}

/// What stands there is believed only if PHP knows a stream at that address.
fn stream_of(redis: &Object) -> Option<*mut php_stream> {
    // SAFETY: the state is live, and the executor's list holds live resources.
    unsafe {
        let candidate = state_of(redis)?.read();
        let (resources, mut position) = (&raw mut (*sys::executor()).regular_list, 0);
        sys::zend_hash_internal_pointer_end_ex(resources, &raw mut position);
        while let Some(entry) =
            sys::zend_hash_get_current_data_ex(resources, &raw mut position).cast::<sys::Raw>().as_ref()
        {
            let resource = &*entry.payload.counted.cast::<sys::zend_resource>();
            if resource.ptr == candidate.cast()
                && [php_file_le_stream(), php_file_le_pstream()].contains(&resource.type_)
            {
                return Some(candidate);
            }
            sys::zend_hash_move_backwards_ex(resources, &raw mut position);
        }
        None
    }
}

impl RedisWatch {
    /// The words of phpredis's state, whose meaning differs between releases. There are none if PHP's allocator is off.
    pub fn state(redis: &Object) -> Vec<usize> {
        // SAFETY: phpredis takes its state, zeroed, from PHP's allocator, which knows the size of the block.
        let words = state_of(redis).map(|state| unsafe {
            let length = sys::_zend_mem_block_size(state.as_ptr().cast()) / size_of::<usize>();
            std::slice::from_raw_parts(state.as_ptr().cast::<usize>(), length).to_vec()
        });
        words.unwrap_or_default()
    }

    /// `None` if it has no stream, as a mock has none.
    pub fn is_persistent(redis: &Object) -> Option<bool> {
        // SAFETY: the stream is live.
        stream_of(redis).map(|stream| unsafe { (*stream).is_persistent() } != 0)
    }

    /// `observer` gets each write, which is whole commands, and must not call PHP.
    pub fn start(redis: &Object, observer: impl Fn(&[u8]) + 'static) -> Option<Self> {
        // SAFETY: the stream is live, and ends with the request. It frees its filters with PHP's
        // allocator, after `detach` has given back the filter's count of the state.
        unsafe {
            let stream = stream_of(redis).filter(|stream| (**stream).is_persistent() == 0)?;
            let shared = Rc::new(Shared {
                stream: Cell::new(stream),
                observer: Box::new(observer),
                has_failed_read: Cell::new(false),
            });
            let filter =
                ext_php_rs::alloc::emalloc(std::alloc::Layout::new::<php_stream_filter>()).cast::<php_stream_filter>();
            filter.write_bytes(0, 1);
            (*filter).fops = &raw const FILTER.0;
            (*filter).abstract_.payload.counted = Rc::into_raw(Rc::clone(&shared)).cast_mut().cast();
            php_stream_filter_append_ex(&raw mut (*stream).writefilters, filter);
            (*stream).ops = noting_failed_reads(&*(*stream).ops);
            Some(Self(shared))
        }
    }

    /// False once the stream that it watches has been closed.
    pub fn is_attached(&self) -> bool {
        !self.0.stream.get().is_null()
    }

    /// After a time-out phpredis may keep the stream, on which the late reply would pass for the next.
    pub fn has_failed_read(&self) -> bool {
        self.0.has_failed_read.get()
    }

    /// phpredis leaves the rest of some replies that it does not expect, such as an error in answer to a scan.
    pub fn has_unread_bytes(&self) -> bool {
        // SAFETY: the pointer is null or a live stream.
        unsafe { self.0.stream.get().as_ref() }.is_some_and(|stream| stream.readpos < stream.writepos)
    }

    /// A negative time is no limit.
    pub fn set_read_timeout(&self, time: Nanos) {
        if self.is_attached() {
            // SAFETY: the stream is live.
            unsafe { super::stream::set_read_timeout(self.0.stream.get(), time) };
        }
    }

    pub fn socket(&self) -> Option<RawFd> {
        // SAFETY: the stream is live.
        self.is_attached().then(|| unsafe { super::stream::socket_of(self.0.stream.get()) })?
    }

    pub fn copy_socket(&self) -> Option<Socket> {
        // SAFETY: the stream is live.
        self.is_attached().then(|| unsafe { super::stream::copy_socket(self.0.stream.get()) })?
    }

    /// Ends the session, and leaves the stream for phpredis to find dead.
    pub fn hang_up(&self) {
        if self.is_attached() {
            // SAFETY: the stream is live.
            unsafe { php_stream_xport_shutdown(self.0.stream.get(), STREAM_SHUT_RDWR) };
        }
    }
}

unsafe extern "C" fn pass_on(
    _stream: *mut php_stream,
    filter: *mut php_stream_filter,
    incoming: *mut php_stream_bucket_brigade,
    outgoing: *mut php_stream_bucket_brigade,
    consumed: *mut usize,
    _flags: c_int,
) -> php_stream_filter_status_t {
    // SAFETY: PHP passes live lists of buckets, and the filter that `start` made.
    unsafe {
        let shared = &*(*filter).abstract_.payload.counted.cast::<Shared>();
        while let Some(bucket) = ptr::NonNull::new((*incoming).head).map(|bucket| bucket.as_ptr()) {
            let bytes = std::slice::from_raw_parts((*bucket).buf.cast::<u8>(), (*bucket).buflen);
            contain_panic(|| (shared.observer)(bytes));
            consumed.as_mut().into_iter().for_each(|consumed| *consumed += bytes.len());
            php_stream_bucket_unlink(bucket);
            php_stream_bucket_append(outgoing, bucket);
        }
    }
    PSFS_PASS_ON
}

unsafe extern "C" fn detach(filter: *mut php_stream_filter) {
    // SAFETY: PHP calls this once, for the filter that `start` made.
    unsafe { Rc::from_raw((*filter).abstract_.payload.counted.cast::<Shared>()) }.stream.set(ptr::null_mut());
}

/// What a watched stream's `ops` points to.
#[repr(C)]
struct Transport {
    operations: php_stream_ops,
    own: &'static php_stream_ops,
}

// SAFETY: it points only to functions and constants.
unsafe impl Sync for Transport {}

/// PHP has a few kinds of socket, and the copy for each lasts as long as the process.
fn noting_failed_reads(own: &'static php_stream_ops) -> &'static php_stream_ops {
    static COPIES: Mutex<Vec<&'static Transport>> = Mutex::new(Vec::new());
    let mut copies = COPIES.lock();
    let known = copies.iter().copied().find(|copy| ptr::eq(copy.own, own) || ptr::eq(&copy.operations, own));
    let copy = known.unwrap_or_else(|| {
        crate::os::symbols::stay_loaded();
        copies.push(Box::leak(Box::new(Transport { operations: php_stream_ops { read: Some(read), ..*own }, own })));
        copies[copies.len() - 1]
    });
    &copy.operations
}

unsafe extern "C" fn read(stream: *mut php_stream, buffer: *mut c_char, length: usize) -> isize {
    // SAFETY: PHP calls this through a `Transport`, with a live stream whose filters are live too. The
    // count keeps the state, even if another coroutine closes the stream during the read.
    unsafe {
        let mut filters = std::iter::successors((*stream).writefilters.head.as_ref(), |filter| filter.next.as_ref());
        let shared = filters.find(|filter| ptr::eq(filter.fops, &FILTER.0)).map(|filter| {
            let shared = filter.abstract_.payload.counted.cast::<Shared>();
            Rc::increment_strong_count(shared);
            Rc::from_raw(shared)
        });
        let read = (*(*stream).ops.cast::<Transport>()).own.read.map_or(-1, |read| read(stream, buffer, length));
        shared.into_iter().for_each(|shared| shared.has_failed_read.update(|has| has || read <= 0));
        read
    }
}
