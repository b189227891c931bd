//! What the operating system tells of the machine and of a process. Only Linux tells all of it.

use std::fs;

use serde::{Deserialize, Serialize};

/// What is needed to repeat a run, beside its flags.
#[derive(Serialize)]
pub(super) struct Host {
    pub(super) version: &'static str,
    pub(super) build: &'static str,
    pub(super) system: String,
    pub(super) processor: Option<String>,
    pub(super) cores: usize,
}

impl Host {
    pub(super) fn this() -> Self {
        let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        Self {
            version: env!("CARGO_PKG_VERSION"),
            build: if cfg!(debug_assertions) { "debug" } else { "release" },
            system: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
            processor: field(&processors, "model name").map(String::from),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
        }
    }
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

/// A process's resident bytes, apart from its code and other mapped files.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Memory {
    pub(super) resident: u64,
    pub(super) peak: u64,
}

impl Memory {
    pub(super) fn of(process: u32) -> Option<Self> {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let bytes = |name| Some(field(&status, name)?.strip_suffix(" kB")?.parse::<u64>().ok()? << 10);
        let resident = bytes("RssAnon")?;
        Some(Self { resident, peak: resident + bytes("VmHWM")?.saturating_sub(bytes("VmRSS")?) })
    }

    /// As [`Memory::of`], and has the kernel forget the peak so far.
    pub(super) fn baseline(process: u32) -> Option<Self> {
        // Where this is not allowed, the peak may be an earlier one, which errs on the high side.
        let _ = fs::write(format!("/proc/{process}/clear_refs"), "5");
        Self::of(process)
    }

    pub(super) fn above(self, baseline: Self) -> Self {
        let [resident, peak] =
            [self.resident, self.peak].map(|bytes| bytes.saturating_sub(baseline.resident));
        Self { resident, peak }
    }
}
