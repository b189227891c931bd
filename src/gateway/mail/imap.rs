//! A source that follows a mailbox. Its place is in its note, so other readers may mark what they like.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::mailbox::{Mailbox, Opened};
use super::{credentials, most_bytes, needs_starttls, reading};
use crate::gateway::Source;
use crate::gateway::address::{Address, Server};
use crate::gateway::inlet::{BATCH_BYTES, BATCH_MESSAGES, Inlet};
use crate::pattern::Login;

const INTERVAL: Duration = Duration::from_secs(60);
/// Of a mail that is too large, so much is fetched for its report.
const HEAD_BYTES: usize = 64 << 10;

pub(super) struct Imap {
    server: Server,
    needs_starttls: bool,
    credentials: (String, String),
    mailbox: String,
    interval: Duration,
    disposal: Disposal,
}

/// What becomes of a mail after the commit.
enum Disposal {
    MarkSeen,
    MoveTo(String),
    Delete,
}

/// The source's note.
#[derive(Serialize, Deserialize)]
struct Progress {
    /// The user and the mailbox, which may change while the source's id stays.
    of: (String, String),
    validity: u32,
    /// All mail with a lower UID is done with.
    next: u32,
    /// Mail with a lower UID was there at the first start, and is taken only if it is unseen.
    first_new: u32,
    /// These are committed, and have yet to be disposed of.
    owed: Vec<u32>,
}

impl Imap {
    pub(super) fn new(Address { server, path, mut options }: Address) -> Result<Self, String> {
        let credentials = credentials(&server)?.ok_or("IMAP needs `user` and `password`")?;
        let needs_starttls = needs_starttls(&server, &mut options)?;
        let spelt = |name: String| if name.eq_ignore_ascii_case("INBOX") { "INBOX".to_owned() } else { name };
        let mailbox = if path.is_empty() { "INBOX".to_owned() } else { spelt(path) };
        let disposal = match (options.text("move_to")?.map(spelt), options.flag("delete")?) {
            (Some(_), Some(true)) => return Err("give `move_to` or `delete`, not both".into()),
            (Some(name), _) if name.is_empty() || name == mailbox => {
                return Err("`move_to` must name another mailbox".into());
            }
            (Some(name), _) => Disposal::MoveTo(name),
            (None, Some(true)) => Disposal::Delete,
            (None, _) => Disposal::MarkSeen,
        };
        let interval = options.seconds("interval")?.unwrap_or(INTERVAL);
        options.finish()?;
        Ok(Self { server, needs_starttls, credentials, mailbox, interval, disposal })
    }

    async fn bring(&self, inlet: &Inlet) -> Result<Infallible, String> {
        let mut mailbox =
            Mailbox::connect(&inlet.broker, &self.server, self.needs_starttls, &self.credentials).await?;
        let mut progress = self.resume(inlet, mailbox.open(&self.mailbox).await?).await?;
        self.dispose(inlet, &mut mailbox, &mut progress).await?;
        inlet.connected();
        if progress.next < progress.first_new {
            let mut unseen = mailbox.search("UNSEEN UNDELETED").await?;
            unseen.retain(|uid| (progress.next..progress.first_new).contains(uid));
            self.take(inlet, &mut mailbox, &mut progress, &unseen).await?;
            progress.next = progress.first_new;
            progress.save(inlet).await?;
        }
        loop {
            // A range that ends in `*` has the last mail even if that is before its start.
            let mut new = mailbox.search(&format!("UID {}:*", progress.next)).await?;
            new.retain(|uid| *uid >= progress.next);
            self.take(inlet, &mut mailbox, &mut progress, &new).await?;
            mailbox.wait(self.interval).await?;
        }
    }

    async fn resume(&self, inlet: &Inlet, Opened { validity, next_uid }: Opened) -> Result<Progress, String> {
        let of = (self.credentials.0.clone(), self.mailbox.clone());
        let noted = serde_json::from_slice::<Progress>(&inlet.note().await?).ok();
        let first_new = match noted.filter(|noted| noted.of == of) {
            // A mailbox that is restored from a backup may keep its UIDVALIDITY, and give UIDs again.
            Some(noted) if noted.validity == validity && noted.next <= next_uid => return Ok(noted),
            Some(_) => {
                tracing::warn!(source = inlet.id(), "a mailbox has new UIDs, so all of it is read again");
                1
            }
            None => next_uid,
        };
        let progress = Progress { of, validity, next: 1, first_new, owed: Vec::new() };
        progress.save(inlet).await?;
        Ok(progress)
    }

    async fn take(
        &self,
        inlet: &Inlet,
        mailbox: &mut Mailbox,
        progress: &mut Progress,
        uids: &[u32],
    ) -> Result<(), String> {
        let most = most_bytes(inlet);
        for uids in uids.chunks(BATCH_MESSAGES) {
            let mut sizes = mailbox.sizes(uids).await?.into_iter().peekable();
            while let Some((first, mut bytes)) = sizes.next() {
                let (mut batch, mut messages) = (vec![first], Vec::new());
                if bytes > most {
                    // The report does not hold it, so it stays as it is.
                    let start = mailbox.contents(&batch, HEAD_BYTES, false).await?.remove(&first);
                    let fault =
                        format!("the mail with the UID {first} has {bytes} bytes, and the limit is {most}");
                    messages.push(reading::unread(&start.unwrap_or_default(), fault));
                } else {
                    while let Some((uid, size)) =
                        sizes.next_if(|(_, size)| *size <= most && bytes + size <= BATCH_BYTES)
                    {
                        batch.push(uid);
                        bytes += size;
                    }
                    let mut mails = mailbox.contents(&batch, bytes, true).await?;
                    for uid in &batch {
                        let Some(mail) = mails.remove(uid) else {
                            messages.push(reading::unread(
                                b"",
                                format!("the server did not give the mail with the UID {uid}"),
                            ));
                            continue;
                        };
                        messages.extend(reading::read(mail, format!("{} {uid}", progress.validity)).await);
                        progress.owed.push(*uid);
                        if messages.len() >= BATCH_MESSAGES {
                            inlet.publish(std::mem::take(&mut messages)).await?;
                        }
                    }
                }
                inlet.publish(messages).await?;
                progress.next = batch[batch.len() - 1].saturating_add(1);
                progress.save(inlet).await?;
                self.dispose(inlet, mailbox, progress).await?;
            }
        }
        Ok(())
    }

    async fn dispose(
        &self,
        inlet: &Inlet,
        mailbox: &mut Mailbox,
        progress: &mut Progress,
    ) -> Result<(), String> {
        let owed = std::mem::take(&mut progress.owed);
        match &self.disposal {
            _ if owed.is_empty() => return Ok(()),
            Disposal::MarkSeen => mailbox.mark_seen(&owed).await?,
            Disposal::MoveTo(name) => mailbox.move_to(&owed, name).await?,
            Disposal::Delete => mailbox.delete(&owed).await?,
        }
        progress.save(inlet).await
    }
}

impl Progress {
    async fn save(&self, inlet: &Inlet) -> Result<(), String> {
        inlet.set_note(serde_json::to_vec(self).expect("all keys are strings")).await
    }
}

impl Source for Imap {
    fn address(&self) -> (&str, &str) {
        (&self.server.name, &self.mailbox)
    }

    fn login(&self) -> Option<&Login> {
        Some(&self.server.login)
    }

    fn heeds(&self, key: &str) -> bool {
        key == "mapping"
    }

    fn follow<'a>(&'a self, inlet: &'a Inlet) -> BoxFuture<'a, Result<Infallible, String>> {
        Box::pin(self.bring(inlet))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_note_is_still_read() {
        let stored = r#"{"of":["ada","INBOX"],"validity":7,"next":12,"first_new":10,"owed":[11]}"#;
        assert_eq!(
            serde_json::to_string(&serde_json::from_str::<Progress>(stored).unwrap()).unwrap(),
            stored
        );
    }
}
