//! JSON numbers by their exact value, which a float cannot give past 2^53.

use std::cmp::Ordering;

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

/// How far the point may be from a number's first digit before the number is spelt with an exponent.
const PLACES: usize = 40;

/// Writes a number in the one spelling that all its spellings share. For most that is the ordinary one.
pub(super) fn write_by_value(number: &str, out: &mut String) {
    let is_ordinary = number.len() <= PLACES && number.bytes().all(|byte| byte.is_ascii_digit());
    let decimal = if is_ordinary { None } else { Decimal::of(number) };
    let Some(Decimal { sign, point, digits }) = decimal else { return out.push_str(number) };
    if sign.is_lt() {
        out.push('-');
    }
    let places = usize::try_from(point.unsigned_abs()).ok().filter(|places| *places <= PLACES);
    out.push_str(&match places {
        _ if sign.is_eq() => "0".into(),
        None => format!("0.{digits}e{point}"),
        Some(places) if point <= 0 => format!("0.{}{digits}", "0".repeat(places)),
        Some(places) if places < digits.len() => format!("{}.{}", &digits[..places], &digits[places..]),
        Some(places) => format!("{digits:0<places$}"),
    });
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
