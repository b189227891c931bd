//! AMQP 0-9-1, as RabbitMQ speaks it.

mod frames;
mod link;
mod message;
mod publisher;
mod source;
mod target;

#[cfg(any(test, fuzzing))]
pub(crate) use self::frames::fuzz;
use lapin::types::ShortString;

use self::source::Queue;
use self::target::Route;
use super::address::{Address, Scheme, Server};
use super::systems::System;

pub(super) const SYSTEM: System = System {
    name: "amqp",
    schemes: SCHEMES,
    source: Some(|from, options| Ok(Box::new(Queue::new(Address::of_source(from, options, SCHEMES)?)?))),
    outlet: Some(|subscription, outlets| {
        Ok(outlets.to(Route::new(Address::of_destination(subscription, SCHEMES)?)?))
    }),
};

const SCHEMES: &[Scheme] =
    &[Scheme { name: "amqp", port: 5672, is_tls: false }, Scheme { name: "amqps", port: 5671, is_tls: true }];

/// What a URL says, in either direction. It has a queue or an exchange.
struct Place {
    server: Server,
    vhost: String,
    queue: Option<String>,
    exchange: Option<ShortString>,
    routing_key: Option<String>,
}

impl Place {
    fn new(Address { server, path, mut options }: Address) -> Result<Self, String> {
        let (queue, exchange) = (options.text("queue")?, options.text("exchange")?);
        let routing_key = options.text("routing_key")?;
        options.finish()?;
        server.refuse_tokens()?;
        server.refuse_unused_keys()?;
        let (vhost, queue) = match (queue, &exchange) {
            (None, None) => {
                let (vhost, queue) = path.rsplit_once('/').unwrap_or(("", &path));
                (vhost, (!queue.is_empty()).then(|| queue.to_owned()))
            }
            (queue, _) => (path.as_str(), queue),
        };
        if [&queue, &exchange].into_iter().flatten().any(String::is_empty) {
            return Err("`queue` and `exchange` cannot be empty".into());
        } else if exchange.is_none() && routing_key.is_some() {
            return Err("`routing_key` needs an `exchange`".into());
        } else if exchange.is_none() && queue.is_none() {
            return Err("it needs a `queue` or an `exchange`, as in amqp://host/?queue=invoices".into());
        }
        let vhost = if vhost.is_empty() { "/".into() } else { short("the virtual host", vhost)?.into() };
        let exchange = exchange.map(|name| short("`exchange`", &name)).transpose()?;
        Ok(Self { server, vhost, queue, exchange, routing_key })
    }
}

fn short(what: &str, text: &str) -> Result<ShortString, String> {
    ShortString::try_new(text).map_err(|_| format!("{what} is longer than AMQP's limit of 255 bytes"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gateway::options::Options;

    fn address(rest: &str) -> Address {
        Address::of_source(&format!("amqp://h{rest}"), Options::default(), SCHEMES).unwrap()
    }

    #[test]
    fn the_path_is_the_virtual_host_and_the_queue_if_no_option_names_one() {
        for (rest, vhost) in [
            ("?queue=q", "/"),
            ("/?queue=q", "/"),
            ("/%2F?queue=q", "/"),
            ("/a?queue=q", "a"),
            ("/q", "/"),
            ("/%2F/q", "/"),
            ("/a/q", "a"),
        ] {
            let place = Place::new(address(rest)).unwrap();
            assert_eq!((place.vhost.as_str(), place.queue.as_deref()), (vhost, Some("q")), "{rest}");
        }
    }

    #[test]
    fn a_url_that_names_no_one_place_is_refused() {
        let long = "x".repeat(256);
        for (rest, cause) in [
            ("/%2F", "needs a `queue`"),
            ("/?queue=", "cannot be empty"),
            ("/?queue=q&routing_key=k", "needs an `exchange`"),
            ("/?qeue=q", "did you mean `queue`"),
            (&format!("/?queue={long}"), "255 bytes"),
            (&format!("/?exchange=e&routing_key={long}"), "255 bytes"),
            (&format!("/{long}?queue=q"), "255 bytes"),
        ] {
            assert!(Queue::new(address(rest)).err().unwrap().contains(cause), "{rest}");
            assert!(Route::new(address(rest)).err().unwrap().contains(cause), "{rest}");
        }
        assert!(Route::new(address("/?queue=q&exchange=e")).err().unwrap().contains("not both"));
        assert!(Route::new(address("/?exchange={{a}}")).err().unwrap().contains("placeholder"));
    }
}
