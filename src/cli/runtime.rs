//! The async runtime and the signals of the commands that use the network.

use super::Failure;

/// As much as the main thread has, since lifting and parsing recurse.
const STACK_BYTES: usize = 8 << 20;

pub(super) fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
    let runtime = runtime.map_err(|error| Failure::runtime(format!("cannot start threads: {error}")))?;
    let outcome = runtime.block_on(work);
    // Whatever still runs has nobody left to answer.
    runtime.shutdown_background();
    outcome
}

/// Completes at Ctrl-C or SIGTERM, both of which are caught from this call on.
#[cfg(unix)]
pub(super) fn interruption() -> Result<impl Future<Output = ()>, Failure> {
    use tokio::signal::unix::{SignalKind, signal};
    let catch =
        |kind| signal(kind).map_err(|error| Failure::runtime(format!("cannot catch signals: {error}")));
    let (mut interrupt, mut terminate) = (catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Completes at Ctrl-C.
#[cfg(not(unix))]
pub(super) fn interruption() -> Result<impl Future<Output = ()>, Failure> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

/// Each stream holds a descriptor, and the usual soft limit is 1,024.
pub(super) fn raise_descriptor_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        // macOS has no hard limit, and refuses a soft one over this.
        let wanted = maximum.or(Some(10_240));
        if current.is_some_and(|current| Some(current) < wanted)
            && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: wanted, maximum })
        {
            tracing::warn!("cannot raise the limit on open files: {error}");
        }
    }
}
