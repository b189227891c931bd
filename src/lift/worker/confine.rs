//! What a worker gives up before it reads its first request.

#![allow(unsafe_code)]

use std::{fs, io};

use crate::lift::xslt;

pub(super) fn confine(memory_bytes: usize) -> io::Result<()> {
    close_inherited_descriptors()?;
    // If the machine runs out of memory, the kernel should take a worker and spare the broker.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    // SAFETY: these calls change only the state of the process, and the name is a C string.
    unsafe {
        // A service manager signals all processes at once, while the broker still has requests to finish.
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
            libc::signal(signal, libc::SIG_IGN);
        }
        libc::prctl(libc::PR_SET_NAME, c"triplewire-xml".as_ptr());
        // The limit on a core's size does not bind where cores are piped to a program.
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
    }
    xslt::abort_when_out_of_memory();

    let sizes = fs::read_to_string("/proc/self/statm")?;
    let pages: usize = sizes.split(' ').next().unwrap_or_default().parse().map_err(io::Error::other)?;
    let addresses = (pages * page_bytes() + xslt::STACK_BYTES).saturating_add(memory_bytes);
    for (resource, most) in [(libc::RLIMIT_CORE, 0), (libc::RLIMIT_FSIZE, 0), (libc::RLIMIT_AS, addresses)] {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: both calls get a pointer to a live `rlimit`.
        let is_set = unsafe {
            libc::getrlimit(resource, &mut limit) == 0 && {
                let most = limit.rlim_max.min(most as libc::rlim_t);
                libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most }) == 0
            }
        };
        if !is_set {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

/// Rust opens all descriptors to close on exec, so any other is one that the broker inherited itself.
fn close_inherited_descriptors() -> io::Result<()> {
    let entries = fs::read_dir("/proc/self/fd")?;
    for number in entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()) {
        // SAFETY: nothing in this process owns a descriptor that came through exec, but for the first three.
        unsafe {
            if number > libc::STDERR_FILENO && libc::fcntl(number, libc::F_GETFD) == 0 {
                libc::close(number);
            }
        }
    }
    Ok(())
}

pub(super) fn page_bytes() -> usize {
    // SAFETY: it only reads a constant of the system.
    usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096)
}

/// Skips the libraries' clean-up, since another thread may be in the middle of them.
pub(super) fn end_at_once() -> ! {
    // SAFETY: it touches no memory.
    unsafe { libc::_exit(0) }
}
