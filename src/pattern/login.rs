//! The key `login`: what a gateway signs in to its server with.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

const MAX_BYTES: usize = 64 << 10;

/// It has no `Debug`. The last three are in PEM.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Login {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) password: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) token: Option<String>,
    /// The text of a NATS `.creds` file, or an NKey's seed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) credentials: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) authorities: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) certificate: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<String>,
}

impl Login {
    pub(super) const SHAPE: &str = "an object with strings under any of `user`, `password`, `token`, `credentials`, \
        `authorities`, `certificate` and `key`";

    /// Moves the user and the password of a URL here, and gives the rest of it. No refusal repeats the URL.
    pub(crate) fn take_from(&mut self, url: &str) -> Result<String, String> {
        // The subject of a `mailto:` may quote a URL.
        let split = url.split_once("://").filter(|(scheme, _)| !scheme.contains(':'));
        let Some((scheme, rest)) = split else { return Ok(url.to_owned()) };
        let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        // It would be the end of a password with a slash in it.
        if tail.contains('@') {
            return Err("it has an `@` after its host; write that as %40, and in a password `/` as %2F and `?` as %3F".into());
        }
        let Some((given, host)) = authority.rsplit_once('@') else { return Ok(url.to_owned()) };
        let (user, password) = given.split_once(':').map_or((given, None), |(user, rest)| (user, Some(rest)));
        let user = Some(user).filter(|user| !user.is_empty());
        for (name, kept, given) in
            [("user", &mut self.user, user), ("password", &mut self.password, password)]
        {
            let Some(given) = given else { continue };
            let decoded = percent_decode_str(given).decode_utf8();
            let decoded = decoded.map_err(|_| format!("its {name} is not percent-encoded UTF-8"))?;
            if kept.replace(decoded.into_owned()).is_some() {
                return Err(format!("it has a {name}, and another is given beside it"));
            }
        }
        Ok(format!("{scheme}://{host}{tail}"))
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let Self { user, password, token, credentials, authorities, certificate, key } = self;
        let all = [user, password, token, credentials, authorities, certificate, key];
        if all.into_iter().flatten().map(String::len).sum::<usize>() > MAX_BYTES {
            return Err(format!("the credentials are over the limit of {MAX_BYTES} bytes"));
        }
        if [user, password, token].into_iter().flatten().any(|text| text.contains(char::is_control)) {
            return Err("a user, password or token cannot have a control character".into());
        }
        if certificate.is_some() != key.is_some() {
            return Err("`certificate` and `key` go together".into());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_up_its_user_and_password() {
        for (url, rest, user, password) in [
            ("mqtt://h/a", "mqtt://h/a", None, None),
            ("amqp://ada:p%2F@ss#@h:1/?queue=q", "amqp://h:1/?queue=q", Some("ada"), Some("p/@ss#")),
            ("mailto:a@h?subject=http://b@c/@d", "mailto:a@h?subject=http://b@c/@d", None, None),
            ("nats://t0ken@h", "nats://h", Some("t0ken"), None),
            ("mqtt://:a:b@[::1]/#", "mqtt://[::1]/#", None, Some("a:b")),
        ] {
            let mut login = Login::default();
            assert_eq!(login.take_from(url).unwrap(), rest);
            assert_eq!((login.user.as_deref(), login.password.as_deref()), (user, password));
        }
    }

    #[test]
    fn a_password_that_would_pass_for_a_path_is_refused() {
        for url in ["mqtt://ada:12/s3cret@h/a", "mqtt://ada:12?s3cret@h/a", "mqtt://ada:s3cret%ff@h"] {
            assert!(!Login::default().take_from(url).unwrap_err().contains("s3cret"));
        }
    }
}
