//! A deep stack for stylesheets to recurse on.

/// Room for all the levels that a run may nest, each in the middle of an expression. Only the pages that
/// are touched cost memory.
const BYTES: usize = 64 << 20;

/// Runs `work`, which must not panic, on a deep stack.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn deep<T>(work: impl FnOnce() -> T) -> T {
    stacker::grow(BYTES, work)
}

/// Runs `work`, which must not panic, on a deep stack.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(super) fn deep<T>(work: impl FnOnce() -> T) -> T {
    let (mut work, mut made) = (Some(work), None);
    kept::run(&mut || made = work.take().map(|work| work()));
    match made {
        Some(made) => made,
        None => stacker::grow(BYTES, work.expect("it has not run")),
    }
}

/// Mapping a stack and faulting its pages in takes as long as a small stylesheet, so each thread keeps one.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod kept {
    use std::cell::Cell;
    use std::ffi::c_void;
    use std::ptr;

    use super::super::ffi::Owned;

    unsafe extern "C" {
        fn tw_stack_new(size: usize) -> *mut c_void;
        fn tw_stack_free(stack: *mut c_void);
        fn tw_stack_run(stack: *mut c_void, work: unsafe extern "C" fn(*mut c_void), argument: *mut c_void);
    }

    thread_local! {
        static IDLE: Cell<Option<Owned<c_void>>> = const { Cell::new(None) };
    }

    /// Does nothing if there is no stack to be had.
    pub(super) fn run(mut work: &mut dyn FnMut()) {
        unsafe extern "C" fn call(work: *mut c_void) {
            // SAFETY: it is the argument that `run` passes.
            unsafe { (*work.cast::<&mut dyn FnMut()>())() }
        }
        // SAFETY: the stack is ours.
        let stack = IDLE.take().or_else(|| unsafe { Owned::new(tw_stack_new(super::BYTES), tw_stack_free) });
        if let Some(stack) = &stack {
            // SAFETY: nothing else runs on the stack while it is out of `IDLE`, and `work` outlives the call.
            unsafe { tw_stack_run(stack.get(), call, ptr::from_mut(&mut work).cast()) };
        }
        IDLE.set(stack);
    }
}
