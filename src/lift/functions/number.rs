//! Numbers in the canonical form of `xsd:decimal`, so that equal values are equal terms.

/// SPARQL evaluation keeps this many digits on either side of the point.
const WHOLE_DIGITS: usize = 20;
const FRACTION_DIGITS: usize = 18;

/// The number in `text` times ten to the `power`. Digits are moved, so nothing is rounded in binary.
pub(super) fn decimal(text: &str, power: i8) -> Option<String> {
    let (negative, text) = match text.strip_prefix(['-', '−']) {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    };
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let (whole, fraction) = split_at_point(mantissa)?;
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let point = whole.len() as isize + isize::from(exponent) + isize::from(power);
    let before = "0".repeat((-point).max(0) as usize);
    let after = "0".repeat((point - digits.len() as isize).max(0) as usize);
    let padded = before + &digits + &after;
    let (whole, fraction) = padded.split_at(point.max(0) as usize);
    let whole = whole.trim_start_matches('0');
    let fraction = fraction[..fraction.len().min(FRACTION_DIGITS)].trim_end_matches('0');
    let sign = if negative { "-" } else { "" };
    match (whole, fraction) {
        _ if whole.len() > WHOLE_DIGITS => None,
        ("", "") => Some("0".to_owned()),
        (_, "") => Some(format!("{sign}{whole}")),
        ("", _) => Some(format!("{sign}0.{fraction}")),
        _ => Some(format!("{sign}{whole}.{fraction}")),
    }
}

/// A comma serves as the point, except in the likes of `1,250`, where it may as well group thousands.
fn split_at_point(mantissa: &str) -> Option<(&str, &str)> {
    match mantissa.split_once(',') {
        Some((whole, fraction)) if fraction.len() == 3 && whole.len() <= 3 && whole != "0" => None,
        Some(parts) => Some(parts),
        None => Some(mantissa.split_once('.').unwrap_or((mantissa, ""))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_a_number_give_one_form() {
        for (text, expected) in [
            ("100.00", "100"),
            ("+007.50", "7.5"),
            ("-0.00", "0"),
            ("-.5", "-0.5"),
            ("5.", "5"),
            ("6,3", "6.3"),
            ("0,125", "0.125"),
            ("6.1E+00", "6.1"),
            ("25e-3", "0.025"),
            ("3e2", "300"),
            ("9007199254740993", "9007199254740993"),
            ("0.12345678901234567891", "0.123456789012345678"),
        ] {
            assert_eq!(decimal(text, 0).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn a_power_moves_the_point() {
        assert_eq!(decimal("38700.0", -3).as_deref(), Some("38.7"));
        assert_eq!(decimal("-12", -3).as_deref(), Some("-0.012"));
    }

    #[test]
    fn doubtful_numbers_are_refused() {
        for text in ["1,250", "1.250,00", "1.2.3", "NaN", "-", ".", "1e", "1e99", "12 km", "--1"] {
            assert_eq!(decimal(text, 0), None, "{text}");
        }
    }
}
