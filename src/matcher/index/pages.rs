//! Hiding the latency of memory, which is most of what a large index costs: huge pages, and prefetching.
#![allow(unsafe_code, reason = "an allocator and a processor hint have no safe interface")]

use std::ops::{Deref, DerefMut};

use allocator_api2::vec::Vec;

/// A vector that is on huge pages once it is large.
pub(super) struct Big<T>(Vec<T, HugePages>);

impl<T> Default for Big<T> {
    fn default() -> Self {
        Self(Vec::new_in(HugePages))
    }
}

impl<T> Deref for Big<T> {
    type Target = Vec<T, HugePages>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> DerefMut for Big<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

pub(super) const WORDS_IN_A_LINE: usize = 16;

/// Starts to load the cache line of the value, if there is one.
#[inline(always)]
pub(super) fn prefetch<T>(value: Option<&T>) {
    let Some(value) = value else { return };
    let address = std::ptr::from_ref(value).cast::<i8>();
    // SAFETY: a prefetch changes nothing that a program can see, and every such processor has it.
    #[cfg(target_arch = "x86_64")]
    #[allow(unused_unsafe)]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

#[cfg(not(target_os = "linux"))]
pub(super) use allocator_api2::alloc::Global as HugePages;
#[cfg(target_os = "linux")]
pub(super) use linux::HugePages;

#[cfg(target_os = "linux")]
mod linux {
    use std::alloc::Layout;
    use std::ffi::c_void;
    use std::ptr::{NonNull, null_mut};

    use allocator_api2::alloc::{AllocError, Allocator, Global};

    const HUGE_PAGE: usize = 2 << 20;

    /// Maps large blocks itself and asks for transparent huge pages. They grow without a copy.
    #[derive(Clone, Copy, Default)]
    pub(in crate::matcher::index) struct HugePages;

    /// The length of the block's mapping, if it gets one.
    fn mapped(layout: Layout) -> Option<usize> {
        (layout.size() >= HUGE_PAGE / 2 && layout.align() <= 4096)
            .then(|| layout.size().next_multiple_of(HUGE_PAGE))
    }

    fn block(start: *mut c_void, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED).ok_or(AllocError)?;
        Ok(NonNull::slice_from_raw_parts(start, layout.size()))
    }

    // SAFETY: a block is as long as its layout says, so `mapped` always tells where it came from.
    unsafe impl Allocator for HugePages {
        fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
            let Some(length) = mapped(layout) else { return Global.allocate(layout) };
            let (access, kind) =
                (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            // SAFETY: a new anonymous mapping overlaps nothing.
            let start = unsafe { libc::mmap(null_mut(), length, access, kind, -1, 0) };
            let block = block(start, layout)?;
            // SAFETY: the range is that mapping. A kernel that refuses gives ordinary pages.
            unsafe { libc::madvise(start, length, libc::MADV_HUGEPAGE) };
            Ok(block)
        }

        unsafe fn deallocate(&self, start: NonNull<u8>, layout: Layout) {
            // SAFETY: the caller gives back a block of ours, with its layout.
            unsafe {
                match mapped(layout) {
                    Some(length) => drop(libc::munmap(start.as_ptr().cast(), length)),
                    None => Global.deallocate(start, layout),
                }
            }
        }

        unsafe fn grow(
            &self,
            start: NonNull<u8>,
            old: Layout,
            new: Layout,
        ) -> Result<NonNull<[u8]>, AllocError> {
            // SAFETY: the caller gives a block of ours with its layout, and a layout no smaller.
            unsafe {
                if let (Some(from), Some(to)) = (mapped(old), mapped(new)) {
                    return block(libc::mremap(start.as_ptr().cast(), from, to, libc::MREMAP_MAYMOVE), new);
                }
                let grown = self.allocate(new)?;
                grown.cast().copy_from_nonoverlapping(start, old.size());
                self.deallocate(start, old);
                Ok(grown)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vector_keeps_its_values_as_it_grows_and_shrinks() {
        let mut numbers = Big::default();
        (0..2_000_000_u32).for_each(|number| numbers.push(number));
        for len in [2_000_000, 700_000, 1000] {
            numbers.truncate(len as usize);
            numbers.shrink_to_fit();
            assert!(numbers.iter().copied().eq(0..len));
        }
    }
}
