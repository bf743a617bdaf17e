//! JSON numbers by their exact value, which a float cannot give past 2^53.

use std::{cmp::Ordering, fmt::Write};

use super::Json;

impl Json {
    /// Compares two numbers by their exact decimal value. `None` if either is not a number, or has an
    /// exponent beyond 64 bits.
    ///
    /// ```
    /// # use surecall_health_core::Json;
    /// let (a, b): (Json, Json) = ("9007199254740993".parse()?, "9.007199254740992e15".parse()?);
    /// assert!(a.compare_number(&b).unwrap().is_gt());
    /// # Ok::<(), surecall_health_core::JsonError>(())
    /// ```
    pub fn compare_number(&self, other: &Self) -> Option<Ordering> {
        let decimal = |json: &Self| json.is_number().then(|| Decimal::of(json.raw()))?;
        let (ours, theirs) = (decimal(self)?, decimal(other)?);
        let by_size = (ours.point, &ours.digits).cmp(&(theirs.point, &theirs.digits));
        Some(ours.sign.cmp(&theirs.sign).then(if ours.sign.is_lt() { by_size.reverse() } else { by_size }))
    }
}

/// Writes a number in the one spelling that all its spellings share.
pub(super) fn write_by_value(number: &str, out: &mut String) {
    match Decimal::of(number) {
        Some(Decimal { sign: Ordering::Equal, .. }) => out.push('0'),
        Some(Decimal { sign, point, digits }) => {
            let minus = if sign.is_lt() { "-" } else { "" };
            write!(out, "{minus}0.{digits}e{point}").expect("a String takes any text");
        }
        None => out.push_str(number),
    }
}

/// `0.digits` times ten to the power of `point`, with no zero at either end of the digits.
struct Decimal {
    /// How it compares with zero.
    sign: Ordering,
    point: i128,
    digits: String,
}

impl Decimal {
    fn of(number: &str) -> Option<Self> {
        let (sign, text) =
            number.strip_prefix('-').map_or((Ordering::Greater, number), |it| (Ordering::Less, it));
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [whole, fraction].concat();
        let significant = digits.trim_start_matches('0');
        if significant.is_empty() {
            return Some(Self { sign: Ordering::Equal, point: 0, digits: String::new() });
        }
        let point =
            i128::from(exponent.parse::<i64>().ok()?) + significant.len() as i128 - fraction.len() as i128;
        Some(Self { sign, point, digits: significant.trim_end_matches('0').to_owned() })
    }
}
