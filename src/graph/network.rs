//! IP addresses, and the networks that CIDR blocks name.

use std::net::IpAddr;
use std::ops::RangeInclusive;

/// An address's family and number. Those of one family are in their order, and IPv4 comes first.
pub(crate) type Address = (bool, u128);

pub(crate) fn address(text: &str) -> Option<Address> {
    Some(match text.parse().ok()? {
        IpAddr::V4(address) => (false, address.to_bits().into()),
        IpAddr::V6(address) => (true, address.to_bits()),
    })
}

/// Reads a block such as `10.0.0.0/24`.
pub(crate) fn network(text: &str) -> Option<RangeInclusive<Address>> {
    let (start, length) = text.split_once('/')?;
    let (is_v6, number) = address(start)?;
    let length = length.parse().ok().filter(|_| !length.starts_with('+'))?;
    let hosts = (if is_v6 { 128_u32 } else { 32 }).checked_sub(length)?;
    let mask = u128::MAX.checked_shr(128 - hosts).unwrap_or(0);
    Some((is_v6, number & !mask)..=(is_v6, number | mask))
}
