//! Hints to the processor and the kernel. They change speed and nothing else.
//!
//! This is the crate's only unsafe code. Hash probes and reading records in sorted order both jump
//! around tens of megabytes, and without these hints they spend most of their time waiting for memory.

#![allow(unsafe_code)]

pub(crate) const CACHE_LINE: usize = 64;

/// Starts loading `items[index]` into the cache. The index may be out of bounds.
#[inline(always)]
pub(crate) fn prefetch<T>(items: &[T], index: usize) {
    let address = items.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch never faults, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, whatever the address, and changes no register or memory.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Asks for huge pages behind whichever aligned ones fit inside `memory`.
pub(crate) fn prefer_huge_pages<T>(memory: &mut [T]) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let start = memory.as_mut_ptr().cast::<u8>();
        let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
        let len = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if len > 0 {
            // SAFETY: the range lies inside memory that we borrow, and this advice leaves its contents
            // alone. A kernel that refuses it only leaves us slower.
            unsafe { libc::madvise(start.wrapping_add(skipped).cast(), len, libc::MADV_HUGEPAGE) };
        }
    }
    let _ = memory;
}
