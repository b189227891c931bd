//! Timing long jobs against each other on a machine whose speed drifts.
//!
//! One pass over a long feed takes seconds, so turns of whole passes would each meet another speed.

pub type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

/// The processor time of each job, in seconds. They run at once on one core, where the scheduler gives
/// them turns of a few milliseconds, so they should be about equally long.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn abreast<const N: usize>(jobs: [Job<'_>; N]) -> [f64; N] {
    // SAFETY: it takes nothing.
    let core = usize::try_from(unsafe { libc::sched_getcpu() }).unwrap();
    // SAFETY: zeros are a valid value of both types, and the calls get pointers to them.
    let time = |job: Job<'_>| unsafe {
        let (mut cores, mut used) = (std::mem::zeroed(), std::mem::zeroed());
        libc::CPU_SET(core, &mut cores);
        assert_eq!(libc::sched_setaffinity(0, size_of::<libc::cpu_set_t>(), &cores), 0);
        job();
        assert_eq!(libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut used), 0);
        used.tv_sec as f64 + used.tv_nsec as f64 / 1e9
    };
    std::thread::scope(|scope| jobs.map(|job| scope.spawn(|| time(job))).map(|thread| thread.join().unwrap()))
}

/// The time of each job, in seconds, one after another.
#[cfg(not(target_os = "linux"))]
pub fn abreast<const N: usize>(jobs: [Job<'_>; N]) -> [f64; N] {
    jobs.map(crate::timing::seconds)
}
