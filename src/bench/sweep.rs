//! The values that one flag is given: `10`, `10,20,50`, `500..10000+500` or `1000..1e6x10`.

use std::str::FromStr;

/// More than anyone waits for, so it is taken as a mistake.
pub(super) const MOST_POINTS: usize = 10_000;

#[derive(Clone, Debug)]
pub(crate) struct Sweep(pub(super) Vec<f64>);

impl FromStr for Sweep {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut values = Vec::new();
        for item in text.split(',') {
            for value in item.split_once("..").map_or_else(|| Ok(vec![number(item)?]), range)? {
                if !values.contains(&value) {
                    values.push(value);
                }
            }
        }
        Ok(Self(values))
    }
}

fn number(text: &str) -> Result<f64, String> {
    let value = text.trim().replace('_', "").parse().ok().filter(|value: &f64| value.is_finite());
    value.ok_or_else(|| format!("{text:?} is not a number"))
}

fn range((first, rest): (&str, &str)) -> Result<Vec<f64>, String> {
    let (last, step, multiplies) = match (rest.split_once('x'), rest.split_once('+')) {
        (Some((last, factor)), _) => (last, factor, true),
        (_, Some((last, step))) => (last, step, false),
        _ => (rest, "1", false),
    };
    let (first, last, step) = (number(first)?, number(last)?, number(step)?);
    let rises = if multiplies { step > 1.0 && first > 0.0 } else { step > 0.0 };
    if !rises || first > last {
        return Err("a range must rise, as 500..10000+500 and 1000..1e6x10 do".into());
    }
    let nth = |n: i32| if multiplies { first * step.powi(n) } else { first + step * f64::from(n) };
    // Rounded, so that three steps of 0.1 are 0.3.
    let rounded = |value: f64| format!("{value:.14e}").parse().unwrap_or(value);
    let values: Vec<_> =
        (0..).map(nth).map(rounded).take_while(|&value| value <= last).take(MOST_POINTS + 1).collect();
    if values.len() > MOST_POINTS {
        return Err(format!("the range has more than {MOST_POINTS} values; give a step, as in +1000 or x10"));
    }
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_ranges_give_their_values_once() {
        let values = |text: &str| text.parse::<Sweep>().unwrap().0;
        assert_eq!(values("500,1_000..3000+1000,2e3"), [500.0, 1000.0, 2000.0, 3000.0]);
        assert_eq!(values("1000..1e6x10"), [1e3, 1e4, 1e5, 1e6]);
        assert_eq!(values("0..0.3+0.1"), [0.0, 0.1, 0.2, 0.3]);
        assert_eq!(values("1..3"), [1.0, 2.0, 3.0]);
    }

    #[test]
    fn what_would_never_end_is_refused() {
        for text in ["", "ten", "nan", "1,", "5..1", "0..9x2", "1..9x1", "1..9+0", "1..1e9", "1..inf"] {
            assert!(text.parse::<Sweep>().is_err(), "{text}");
        }
    }
}
