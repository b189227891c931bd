//! Debian's Dovecot, with the users `ada` and `åse`.

use std::fs;
use std::process::Command;

use super::*;

pub struct Dovecot {
    daemon: Daemon,
    pub port: u16,
    /// For `imaps://`, if it has certificates.
    pub tls_port: u16,
}

/// A session of `ada`'s.
pub struct Reader(Talk);

impl Dovecot {
    pub fn start(certificates: Option<&Certificates>, settings: &str) -> Self {
        let (daemon, port) = (Daemon::new(), free_port());
        let id = |flag| String::from_utf8(Command::new("id").arg(flag).output().unwrap().stdout).unwrap();
        let (user, group) = (id("-un"), id("-gn"));
        // It will not read mail as root.
        let (user, group, login) = match user.trim() {
            "root" => ("dovecot", "dovecot", "dovenull"),
            user => (user, group.trim(), user),
        };
        let (tls, tls_port) = certificates.map_or(("ssl = no".into(), 0), |files| {
            let (certificate, key) = (files.path("server.pem"), files.path("server.key"));
            (format!("ssl_cert = <{certificate}\nssl_key = <{key}"), free_port())
        });
        let folder = daemon.folder.path().display();
        let config = format!(
            "base_dir = {folder}/run\nstate_dir = {folder}/state\nlog_path = /dev/stderr\n\
             protocols = imap\nlisten = 127.0.0.1\n{tls}\n\
             default_internal_user = {user}\ndefault_internal_group = {group}\ndefault_login_user = {login}\n\
             first_valid_uid = 1\nmail_location = maildir:~/mail\nmail_fsync = never\nmailbox_idle_check_interval = 1s\n\
             mail_max_userip_connections = 100\nauth_username_chars =\nauth_failure_delay = 0\n\
             passdb {{\ndriver = passwd-file\nargs = {folder}/users\n}}\n\
             userdb {{\ndriver = static\nargs = uid={user} gid={group} home={folder}/%u\n}}\n\
             service anvil {{\nchroot =\nunix_listener anvil-auth-penalty {{\nmode = 0\n}}\n}}\n\
             service imap-login {{\nchroot =\nservice_count = 0\n\
             inet_listener imap {{\nport = {port}\n}}\ninet_listener imaps {{\nport = {tls_port}\n}}\n}}\n{settings}\n"
        );
        fs::write(daemon.path("dovecot.conf"), config).unwrap();
        fs::write(daemon.path("users"), format!("ada:{{PLAIN}}{PASSWORD}\nåse:{{PLAIN}}{PASSWORD}\n"))
            .unwrap();
        let mut dovecot = Self { daemon, port, tls_port };
        dovecot.recover();
        dovecot
    }

    /// For `ada`.
    pub fn url(&self, mailbox: &str) -> String {
        format!("imap://ada:{PASSWORD}@127.0.0.1:{}/{mailbox}", self.port)
    }

    pub fn reader(&self) -> Reader {
        let mut reader = Reader(Talk::connect(self.port));
        reader.run(format!("LOGIN ada {PASSWORD}"));
        reader
    }
}

impl Reader {
    /// It must succeed. It gives all that the server said.
    #[track_caller]
    pub fn run(&mut self, command: impl AsRef<[u8]>) -> String {
        self.0.write([b"t ", command.as_ref(), b"\r\n"].concat());
        let mut said = String::new();
        loop {
            let line = self.0.line();
            said += &line;
            if line.is_empty() || line.starts_with("t ") {
                assert!(line.starts_with("t OK"), "{said}");
                return said;
            }
        }
    }

    /// Flags may follow the mailbox's name.
    pub fn append(&mut self, mailbox: &str, mails: impl IntoIterator<Item = Vec<u8>>) {
        let mut command = format!("APPEND {mailbox}").into_bytes();
        for mail in mails {
            command.extend([format!(" {{{}+}}\r\n", mail.len()).into_bytes(), mail].concat());
        }
        self.run(command);
    }

    /// Waits until the mailbox has so many mails, and so many of them unseen.
    pub fn await_counts(&mut self, mailbox: &str, all: u64, unseen: u64) {
        let counts = format!("(MESSAGES {all} UNSEEN {unseen})");
        eventually(&format!("{mailbox} has {counts}"), || {
            self.run(format!("STATUS {mailbox} (MESSAGES UNSEEN)")).contains(&counts)
        });
    }
}

impl Remote for Dovecot {
    fn put(&mut self, numbers: Range<u64>) {
        self.reader().append("INBOX", numbers.map(numbered));
    }

    fn take(&mut self) -> Vec<u64> {
        unreachable!("nothing is sent by IMAP")
    }

    fn crash(&mut self) {
        self.daemon.end("KILL");
        eventually("the port is closed", || std::net::TcpStream::connect(("127.0.0.1", self.port)).is_err());
    }

    fn recover(&mut self) {
        // A process that was killed leaves its lock, and it is believed until that process has been reaped.
        for lock in ["run/master.pid", "ada/mail/dovecot-uidlist.lock"] {
            drop(fs::remove_file(self.daemon.path(lock)));
        }
        let mut command = Daemon::command("dovecot");
        command.args(["-F", "-c", &self.daemon.path("dovecot.conf")]);
        self.daemon.start(command, self.port);
    }
}

impl Drop for Dovecot {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.daemon.output().lines().rev().take(15).for_each(|line| eprintln!("{line}"));
        }
    }
}
