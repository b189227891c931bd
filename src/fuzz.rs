//! The entry points of `.fuzz/`. The tests run each on its seeds, and on damaged copies of them.

macro_rules! targets {
    ($($layer:ident: $($(#[$when:meta])* $name:ident)+;)+) => {
        $($(
            /// Panics if it finds a fault. Says whether the input was accepted.
            $(#[$when])*
            pub fn $name(input: &[u8]) -> bool {
                crate::$layer::fuzz::$name(input)
            }
        )+)+

        #[cfg(test)]
        mod tests {
            $($(
                $(#[$when])*
                #[test]
                fn $name() {
                    super::run_on_seeds(stringify!($name), super::$name);
                }
            )+)+
        }
    };
}

targets! {
    lift: any_document cloudevents csv form json mapping mapping_function named_event nquads rdf_xml_result rule_stylesheet soap stored_graph worker_frame xml xml_schema;
    pattern: event_pattern geometry regex selector subscription template topic_filter;
    matcher: sparql summary xpath;
    store: match_set pack_members;
    client: client_frame;
    config: config;
    broker: cursor log_message peer_event tar;
    mesh: mesh_address mesh_call mesh_card mesh_parcel;
    gateway: alert_index gateway_address gateway_mark;
    gateway: #[cfg(feature = "amqp")] amqp_frame #[cfg(feature = "mqtt")] mqtt_packet #[cfg(feature = "nats")] nats_message;
    gateway: #[cfg(feature = "mail")] mail;
    http: credentials kn_request websocket_message;
}

#[cfg(test)]
fn run_on_seeds(name: &str, target: fn(&[u8]) -> bool) {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(".fuzz");
    let text = |path: &str| std::fs::read_to_string(folder.join(path)).expect(path);
    let program = format!("targets/{name}.rs");
    assert!(text("Cargo.toml").contains(&program) && text(&program).contains(&format!("fuzz::{name}(")));
    for entry in std::fs::read_dir(folder.join("seeds").join(name)).expect("it has seeds") {
        let path = entry.unwrap().path();
        let (seed, mut rng) = (std::fs::read(&path).unwrap(), StdRng::seed_from_u64(1));
        assert!(target(&seed), "{} is refused, so it leads the fuzzer nowhere", path.display());
        for _ in 0..40 {
            let (mut damaged, at) = (seed.clone(), rng.random_range(0..seed.len()));
            match rng.random_range(0..4) {
                0 => damaged.truncate(at),
                1 => _ = damaged.remove(at),
                2 => damaged.insert(at, seed[rng.random_range(0..seed.len())]),
                _ => damaged[at] ^= 1 << rng.random_range(0..8),
            }
            target(&damaged);
        }
    }
}
