//! Exact comparison of JSON numbers, which a float cannot give past 2^53.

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
        let ((our_sign, ours), (their_sign, theirs)) = (decimal(self)?, decimal(other)?);
        Some(match our_sign.cmp(&their_sign) {
            Ordering::Equal if our_sign < 0 => theirs.cmp(&ours),
            Ordering::Equal => ours.cmp(&theirs),
            by_sign => by_sign,
        })
    }
}

/// The sign, and a magnitude that sorts correctly: where the point lies, then the significant digits.
fn decimal(json: &Json) -> Option<(i8, (i128, String))> {
    let text = json.is_number().then(|| json.raw())?;
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |unsigned| (-1, unsigned));
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let significant = digits.trim_start_matches('0');
    if significant.is_empty() {
        return Some((0, (0, String::new())));
    }
    let point =
        i128::from(exponent.parse::<i64>().ok()?) + significant.len() as i128 - fraction.len() as i128;
    Some((sign, (point, significant.trim_end_matches('0').to_owned())))
}
