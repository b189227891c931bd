//! A gateway's URL: `scheme://user:password@host:port/path?query`. A `#` in it is text, as MQTT needs.

use std::net::IpAddr;

use reqwest::Url;

use super::dial;
use super::options::{Options, decoded};
use crate::pattern::{Login, Subscription};

const QUOTED_CHARS: usize = 500;

#[derive(Clone, Copy)]
pub(super) struct Scheme {
    pub(super) name: &'static str,
    pub(super) port: u16,
    pub(super) is_tls: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Server {
    /// `scheme://host:port`, as it is shown.
    pub(super) name: String,
    /// An IPv6 address has no brackets.
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) is_tls: bool,
    /// Whether a subscriber gave it, so that the guard binds it.
    pub(super) is_guarded: bool,
    pub(super) login: Login,
}

pub(super) struct Address {
    pub(super) server: Server,
    /// What follows the slash after the host, decoded.
    pub(super) path: String,
    /// Whoever has taken its own must [finish](Options::finish) them.
    pub(super) options: Options,
}

impl Address {
    pub(super) fn of_source(from: &str, mut options: Options, schemes: &[Scheme]) -> Result<Self, String> {
        let mut login = login_in(&mut options)?;
        let parsed = login.take_from(from).and_then(|url| Self::parse(&url, login, options, schemes));
        parsed.map_err(|cause| format!("in `from`: {cause}"))
    }

    pub(super) fn of_destination(subscription: &Subscription, schemes: &[Scheme]) -> Result<Self, String> {
        let (to, login) = (subscription.gateway().unwrap_or_default(), subscription.login());
        let mut address = Self::parse(to, login.cloned().unwrap_or_default(), Options::default(), schemes)?;
        address.server.is_guarded = true;
        Ok(address)
    }

    /// The URL has no user or password any more.
    pub(super) fn parse(
        url: &str,
        login: Login,
        mut options: Options,
        schemes: &[Scheme],
    ) -> Result<Self, String> {
        let (scheme, rest) = url.split_once("://").ok_or("it needs `://` after its scheme")?;
        let scheme = schemes.iter().find(|known| known.name.eq_ignore_ascii_case(scheme));
        let Scheme { name, port, is_tls } = *scheme.ok_or("its scheme is unknown")?;
        let (place, query) = split_query(rest);
        let (authority, path) = place.split_once('/').unwrap_or((place, ""));
        let (host, given_port) =
            host_and_port(authority).ok_or("it needs a host, and may have a port after that")?;
        options.add_query(query)?;
        login.check()?;
        dial::check(&login)?;
        let port = given_port.unwrap_or(port);
        let (name, host) = (format!("{name}://{host}:{port}"), host.trim_matches(['[', ']']).to_owned());
        let server = Server { name, host, port, is_tls, is_guarded: false, login };
        Ok(Self { server, path: decoded(path)?, options })
    }
}

/// At the first `?` that does not begin a placeholder's name.
pub(super) fn split_query(text: &str) -> (&str, &str) {
    let mut marks = text.match_indices('?').filter(|(at, _)| !text[..*at].trim_end().ends_with("{{"));
    marks.next().map_or((text, ""), |(at, _)| (&text[..at], &text[at + 1..]))
}

/// The host has its usual spelling, so the guard sees `2130706433` as the address that it is.
fn host_and_port(authority: &str) -> Option<(String, Option<u16>)> {
    if authority.contains(|letter: char| letter.is_whitespace() || "#\\@{},".contains(letter)) {
        return None;
    }
    // Only for such a scheme is a host parsed, and it would hide its own default port.
    let [url, other] = ["http", "https"].map(|scheme| Url::parse(&format!("{scheme}://{authority}")).ok());
    let (url, other) = (url?, other?);
    // It is a label of metrics, where a quote would end it.
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._:[]".contains(letter);
    let host = url.host_str().filter(|host| host.chars().all(is_plain))?;
    Some((host.to_owned(), url.port().or(other.port())))
}

/// The keys of a source that say how it signs in.
fn login_in(options: &mut Options) -> Result<Login, String> {
    let mut secret = |key, file| match (options.text(key)?, options.file(file)?) {
        (Some(_), Some(_)) => Err(format!("give `{key}` or `{file}`, not both")),
        (given, read) => Ok(given.or(read)),
    };
    Ok(Login {
        password: secret("password", "password_file")?,
        token: secret("token", "token_file")?,
        user: options.text("user")?,
        credentials: options.file("credentials")?,
        authorities: options.file("authorities")?,
        certificate: options.file("certificate")?,
        key: options.file("key")?,
    })
}

impl Server {
    /// For a system that knows only a user and a password.
    pub(super) fn refuse_tokens(&self) -> Result<(), String> {
        match self.login {
            Login { token: None, credentials: None, .. } => Ok(()),
            _ => Err("`token` and `credentials` are for NATS; give `user` and `password`".into()),
        }
    }

    /// Keys for TLS that were given in vain would leave their owner thinking that the connection is private.
    pub(super) fn refuse_unused_keys(&self) -> Result<(), String> {
        if !self.is_tls && (self.login.authorities.is_some() || self.login.certificate.is_some()) {
            return Err("`authorities` and `certificate` need TLS, which this URL does not ask for".into());
        }
        Ok(())
    }
}

/// The host and port in a server's name, with one spelling for this machine.
pub(super) fn place_of(server: &str) -> String {
    let place = server.split_once("://").map_or(server, |(_, place)| place);
    let (host, port) = place.rsplit_once(':').unwrap_or((place, ""));
    format!("{}:{port}", if is_loopback(host.trim_matches(['[', ']'])) { "localhost" } else { host })
}

pub(super) fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// A cause as it may be shown: on one line, and without the secrets that a server might repeat.
pub(super) fn conceal(cause: &str, login: Option<&Login>) -> String {
    let secrets = login.into_iter().flat_map(|login| [&login.password, &login.token]).flatten();
    let cause = secrets
        .filter(|secret| !secret.is_empty())
        .fold(cause.to_owned(), |it, secret| it.replace(secret, "…"));
    cause.chars().take(QUOTED_CHARS).map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str) -> Result<Address, String> {
        Address::of_source(url, Options::default(), &[Scheme { name: "mqtt", port: 1883, is_tls: false }])
    }

    #[test]
    fn a_url_is_cut_into_its_parts() {
        for (url, name, path) in [
            ("MQTT://ada:pw@Example.org/a/#", "mqtt://example.org:1883", "a/#"),
            ("mqtt://h:80//a%20b/+?qos=1", "mqtt://h:80", "/a b/+"),
            ("mqtt://[0::1]:443/{{?a}}?qos={{?b}}", "mqtt://[::1]:443", "{{?a}}"),
            ("mqtt://2130706433", "mqtt://127.0.0.1:1883", ""),
        ] {
            let address = read(url).unwrap();
            assert_eq!((&*address.server.name, &*address.path), (name, path));
        }
        assert_eq!(place_of("mqtts://[::1]:1"), place_of("mqtt://localhost:1"));
    }

    #[test]
    fn a_host_has_nothing_that_a_label_could_not() {
        for url in ["mqtt://a\"b/c", "mqtt://a%22b/c", "mqtt://a=b/c"] {
            assert!(read(url).err().expect(url).contains("it needs a host"), "{url}");
        }
    }

    #[test]
    fn no_refusal_repeats_a_password() {
        for url in [
            "mqtt://ada:s3cret",
            "mqtt://ada:s3cret@",
            "mqtt://ada:s3cret@{{host}}/a",
            "mqtt://ada:s3cret@h:99999",
            "mqtt://ada:s3cret@h/%00",
            "mqtt://h/a?s3cret",
            "mqtt:ada:s3cret@h",
        ] {
            assert!(!read(url).err().expect(url).contains("s3cret"), "{url}");
        }
        let login = read("mqtt://ada:s3cret@h").unwrap().server.login;
        assert_eq!(conceal("s3cret is\nwrong", Some(&login)), "… is wrong");
    }
}
