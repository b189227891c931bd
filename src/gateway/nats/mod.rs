//! NATS: through JetStream where a stream has the subject, and else through core NATS, which acknowledges nothing.

mod consumer;
mod coverage;
mod link;
mod message;
mod relay;
mod source;
mod streams;
mod subject;
mod target;

#[cfg(any(test, fuzzing))]
pub(crate) use self::relay::fuzz;
use self::source::Listener;
use self::target::Sender;
use super::address::{Address, Scheme, Server};
use super::systems::System;

pub(super) const SYSTEM: System = System {
    name: "nats",
    schemes: SCHEMES,
    source: Some(|from, options| Ok(Box::new(Listener::new(Address::of_source(from, options, SCHEMES)?)?))),
    outlet: Some(|subscription, outlets| {
        Ok(outlets.to(Sender::new(Address::of_destination(subscription, SCHEMES)?)?))
    }),
};

const SCHEMES: &[Scheme] = &[
    Scheme { name: "nats", port: 4222, is_tls: false },
    Scheme { name: "nats+tls", port: 4222, is_tls: true },
];

/// With its login as NATS has it, where a user with no password is a token.
fn checked(mut server: Server) -> Result<Server, String> {
    server.refuse_unused_keys()?;
    let login = &mut server.login;
    if [&login.user, &login.token, &login.credentials].into_iter().flatten().count() > 1 {
        return Err("give only one of `user`, `token` and `credentials`".into());
    } else if login.password.is_some() && login.user.is_none() {
        return Err("`password` needs a `user`".into());
    } else if login.password.is_none() && login.user.is_some() {
        login.token = login.user.take();
    }
    link::signing_in(login)?;
    Ok(server)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gateway::options::Options;

    fn address(rest: &str) -> Address {
        Address::of_source(&format!("nats://{rest}"), Options::default(), SCHEMES).unwrap()
    }

    #[test]
    fn a_url_that_cannot_work_is_refused() {
        for (rest, cause) in [
            ("h", "needs a subject"),
            ("h/a..b", "empty level"),
            ("h/a.>.b", "last level"),
            ("h/a%20b", "white space"),
            ("h/a?group=x&stream=S", "core NATS"),
            ("h/a?jetstream=false&stream=S", "`stream` needs JetStream"),
            ("h/a?stream=S.x", "`stream` must be"),
            (":pw@h/a", "needs a `user`"),
        ] {
            assert!(Listener::new(address(rest)).err().unwrap().contains(cause), "{rest}");
        }
        for (rest, cause) in
            [("h/a.*", "wildcard"), ("h/{{a}}.", "empty level"), ("h/a?group=x", "no option")]
        {
            assert!(Sender::new(address(rest)).err().unwrap().contains(cause), "{rest}");
        }
    }
}
