//! What `/proc` says of the processes that a test started.

use std::fs;
use std::process::Command;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pid(pub u32);

impl Pid {
    /// A field of `stat`, by its number in proc(5).
    fn stat(self, number: usize) -> Option<String> {
        let text = fs::read_to_string(format!("/proc/{}/stat", self.0)).ok()?;
        text.rsplit_once(") ")?.1.split(' ').nth(number - 3).map(str::to_owned)
    }

    pub fn children(self) -> Vec<Self> {
        let all =
            fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        all.map(Self).filter(|pid| pid.stat(4) == Some(self.0.to_string()) && pid.is_alive()).collect()
    }

    pub fn is_alive(self) -> bool {
        self.stat(3).is_some_and(|state| state != "Z" || self.stat(20).is_some_and(|threads| threads != "1"))
    }

    pub fn group(self) -> u32 {
        self.stat(5).unwrap().parse().unwrap()
    }

    /// The processor time that it has had.
    pub fn ticks(self) -> u64 {
        self.stat(14).unwrap().parse().unwrap()
    }

    pub fn file(self, name: &str) -> std::io::Result<String> {
        fs::read_to_string(format!("/proc/{}/{name}", self.0))
    }

    /// Its resident memory, apart from mapped files.
    pub fn kibibytes(self) -> u64 {
        let status = self.file("status").unwrap();
        status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn signal(self, name: &str) {
        let sent =
            Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.0.to_string()]).status();
        assert!(sent.unwrap().success());
    }
}
