//! A deep stack for stylesheets to recurse on.

/// Room for all the levels that a run may nest, each in the middle of an expression. Only the pages that
/// are touched cost memory.
pub(in crate::lift) const BYTES: usize = 64 << 20;

/// Runs `work`, which must not panic, on a deep stack.
pub(super) fn deep<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_os = "linux")]
    if let Some(stack) = kept::Stack::take() {
        return stack.run(work);
    }
    stacker::grow(BYTES, work)
}

/// Mapping a stack and faulting its pages in takes as long as a small stylesheet, so each thread keeps one.
#[cfg(target_os = "linux")]
mod kept {
    use std::cell::Cell;
    use std::ffi::c_void;
    use std::ptr;

    use super::BYTES;

    /// As large as any page, and as any frame of the libraries.
    const GUARD_BYTES: usize = 1 << 16;

    thread_local! {
        static IDLE: Cell<Option<Stack>> = const { Cell::new(None) };
    }

    pub(super) struct Stack(*mut c_void);

    impl Stack {
        pub(super) fn take() -> Option<Self> {
            IDLE.take().or_else(Self::new)
        }

        fn new() -> Option<Self> {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK;
            // SAFETY: the mapping is new, and the other calls stay inside it.
            unsafe {
                let base =
                    libc::mmap(ptr::null_mut(), BYTES, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
                let stack = (base != libc::MAP_FAILED).then(|| Self(base))?;
                // A huge page would make the first touch cost 2 MB.
                libc::madvise(base, BYTES, libc::MADV_NOHUGEPAGE);
                (libc::mprotect(base, GUARD_BYTES, libc::PROT_NONE) == 0).then_some(stack)
            }
        }

        pub(super) fn run<T>(self, work: impl FnOnce() -> T) -> T {
            // SAFETY: the stack is whole pages with a guard, nothing else runs on it, and `work` does not unwind.
            let made = unsafe { psm::on_stack(self.0.cast(), BYTES, work) };
            IDLE.set(Some(self));
            made
        }
    }

    impl Drop for Stack {
        fn drop(&mut self) {
            // SAFETY: the mapping is ours, and nothing runs on it.
            unsafe { libc::munmap(self.0, BYTES) };
        }
    }
}
