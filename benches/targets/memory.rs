//! Peak memory for each subscription, and what is left when all are removed. Linux only.

use std::process::Command;

use triplewire::Matcher;
use triplewire::workload::Workload;

use crate::pipeline::{Pipeline, fill, ontology};
use crate::{Choice, heading, most_subscriptions};

const IS_CHILD: &str = "TRIPLEWIRE_MEASURES_MEMORY";

/// Each workload gets a process of its own, since a peak cannot be undone.
pub fn run(choice: &Choice) {
    if std::env::var_os(IS_CHILD).is_some() {
        return choice.workloads().for_each(|(name, workload)| measure(name, &workload));
    }
    heading(
        "Workload | Subscriptions | Peak resident bytes for each | In use for each | Left when all are removed, kB",
    );
    for (name, _) in choice.workloads() {
        let mut child = Command::new(std::env::current_exe().unwrap());
        assert!(child.arg(format!("memory/{name}")).env(IS_CHILD, "1").status().unwrap().success());
    }
}

fn measure(name: &str, workload: &Workload) {
    let (matcher, count) = (Matcher::new(ontology(&workload.ontology())), most_subscriptions());
    let start = in_use();
    fill(&matcher, 0..count, |number| workload.query(number));
    let full = in_use();
    let mut pipeline = Pipeline::new(workload.media_type());
    workload.events().for_each(|event| _ = pipeline.run(&matcher, &event));
    drop(pipeline);
    (0..count).for_each(|number| assert!(matcher.remove(number)));
    let [peak, each] = [status("VmHWM:"), full - start].map(|bytes| bytes / count as f64);
    println!("| {name} | {count} | {peak:.0} | {each:.0} | {:.0} |", (in_use() - start) / 1e3);
}

/// A figure of the whole process, in bytes.
fn status(name: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"));
    kibibytes.map_or(f64::NAN, |text| text.trim().parse::<f64>().unwrap() * 1024.0)
}

/// What is resident once the C allocator has given its free pages back.
#[allow(unsafe_code, reason = "malloc_trim touches nothing that is in use")]
fn in_use() -> f64 {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
    status("RssAnon:")
}
