//! Which addresses a subscriber may make the broker dial.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

/// Refuses an address that is not on the public internet, unless one of `allowed` covers it.
pub(super) fn check(address: IpAddr, allowed: &[IpNet]) -> Result<(), String> {
    // An IPv4-mapped address is the IPv4 one, to the system and so to `allowed`.
    let address = address.to_canonical();
    let kind = match address {
        IpAddr::V4(address) => special_v4(address),
        IpAddr::V6(address) => special_v6(address),
    };
    match kind {
        Some(kind) if !allowed.iter().any(|range| range.contains(&address)) => Err(format!(
            "{address} is {kind} address; the broker sends there only if started with --allow-outbound {}",
            IpNet::from(address)
        )),
        _ => Ok(()),
    }
}

fn special_v4(address: Ipv4Addr) -> Option<&'static str> {
    Some(match address.octets() {
        [0, ..] => "an unspecified",
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => "a private",
        [100, 64..=127, ..] => "a carrier-grade NAT",
        [127, ..] => "a loopback",
        [169, 254, ..] => "a link-local",
        [224..=239, ..] => "a multicast",
        [192, 0, 2, _] | [198, 51, 100, _] | [203, 0, 113, _] => "a documentation",
        [192, 0, 0, _] | [192, 88, 99, _] | [198, 18..=19, ..] | [240..=255, ..] => "a reserved",
        _ => return None,
    })
}

fn special_v6(address: Ipv6Addr) -> Option<&'static str> {
    let embedded = |high: u16, low: u16| special_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    Some(match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 0] => "an unspecified",
        [0, 0, 0, 0, 0, 0, 0, 1] => "a loopback",
        [0, 0, 0, 0, 0, 0, ..] => "an IPv4-compatible",
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] => {
            embedded(high, low).and(Some("the NAT64 form of a non-public"))?
        }
        [0x2002, high, low, ..] => embedded(high, low).and(Some("the 6to4 form of a non-public"))?,
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => "a private",
        [0xfe80..=0xfebf, ..] => "a link-local",
        [0xff00..=0xffff, ..] => "a multicast",
        [0x2001, 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => "a documentation",
        // Teredo is among these, and hides an IPv4 address too.
        [0x2001, 0..=0x1ff, ..] => "a reserved",
        [0x2000..=0x3fff, ..] => return None,
        _ => "a reserved",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(address: &str, allowed: &[&str]) -> Result<(), String> {
        let allowed: Vec<_> = allowed.iter().map(|range| range.parse().unwrap()).collect();
        check(address.parse().unwrap(), &allowed)
    }

    #[test]
    fn each_kind_is_refused_up_to_its_edges() {
        for (kind, addresses) in [
            ("unspecified", "0.0.0.0 0.255.255.255 :: ::ffff:0.0.0.0"),
            ("loopback", "127.0.0.1 127.255.255.255 ::1 ::ffff:127.0.0.1"),
            (
                "private",
                "10.0.0.0 172.16.0.0 172.31.255.255 192.168.9.9 fc00:: fdff::1 fec0::1 ::ffff:10.0.0.1",
            ),
            ("carrier-grade", "100.64.0.0 100.127.255.255"),
            ("link-local", "169.254.0.0 169.254.255.255 fe80::1 febf::1"),
            ("multicast", "224.0.0.1 239.255.255.255 ff02::1"),
            ("documentation", "192.0.2.1 198.51.100.1 203.0.113.1 2001:db8::1 3fff::1"),
            ("reserved", "192.0.0.1 198.18.0.0 198.19.255.255 240.0.0.0 255.255.255.255"),
            ("reserved", "100::1 2001::1 64:ff9b:1::1 ::ffff:0:10.0.0.1 4000::1"),
            ("IPv4-compatible", "::127.0.0.1 ::11.0.0.1"),
            ("NAT64", "64:ff9b::127.0.0.1 64:ff9b::10.0.0.1"),
            ("6to4", "2002:7f00:1:: 2002:c0a8:101::1"),
        ] {
            for address in addresses.split(' ') {
                let refusal = verdict(address, &[]).expect_err(address);
                assert!(refusal.contains(kind) && refusal.contains("--allow-outbound"), "{refusal}");
            }
        }
    }

    #[test]
    fn their_public_neighbours_pass() {
        let public = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 \
            169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.167.255.255 192.169.0.0 198.20.0.0 \
            223.255.255.255 2001:200::1 2a00::1 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1::";
        for address in public.split_whitespace() {
            assert_eq!(verdict(address, &[]), Ok(()));
        }
    }

    #[test]
    fn a_range_opens_only_itself() {
        let allowed = ["10.1.0.0/16", "::1/128"];
        let passes = ["10.1.2.3", "::ffff:10.1.2.3", "::1", "10.2.0.0", "127.0.0.1", "64:ff9b::10.1.2.3"];
        assert_eq!(passes.map(|one| verdict(one, &allowed).is_ok()), [true, true, true, false, false, false]);
    }
}
