//! Kubernetes quantities as integers.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("{0:?} is not a quantity; write it like 500m, 2 or 4Gi")]
    Malformed(String),
    #[error("{0:?} is negative")]
    Negative(String),
}

/// The quantity in units of 10^-`decimals`. Like Kubernetes, it rounds up and saturates.
pub fn parse(text: &str, decimals: i32) -> Result<i64, QuantityError> {
    let malformed = || QuantityError::Malformed(text.to_owned());
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(number_end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
        return Err(malformed());
    }
    let (binary_power, decimal_power) = scale(suffix).ok_or_else(malformed)?;

    // Keeping 19 digits leaves room in 128 bits for the largest binary suffix.
    let mut power = i64::from(decimal_power) + i64::from(decimals) - fraction.len() as i64;
    let (mut mantissa, mut inexact) = (0_u128, false);
    for digit in whole.bytes().chain(fraction.bytes()).map(|byte| u128::from(byte - b'0')) {
        if mantissa < 10_u128.pow(18) {
            mantissa = mantissa * 10 + digit;
        } else {
            power += 1;
            inexact |= digit != 0;
        }
    }
    if mantissa == 0 {
        return Ok(0);
    }
    if text.starts_with('-') {
        return Err(QuantityError::Negative(text.to_owned()));
    }
    let scaled = (mantissa + u128::from(inexact)) << binary_power;
    let factor = 10_u128.saturating_pow(u32::try_from(power.unsigned_abs()).unwrap_or(u32::MAX));
    let value = if power >= 0 { scaled.saturating_mul(factor) } else { scaled.div_ceil(factor) };
    Ok(i64::try_from(value).unwrap_or(i64::MAX))
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(at) = BINARY.iter().position(|known| *known == suffix) {
        Some((10 * (at as u32 + 1), 0))
    } else if let Some(at) = DECIMAL.iter().position(|known| *known == suffix) {
        Some((0, 3 * at as i32 - 9))
    } else {
        Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
    }
}

pub fn format_milli(milli: i64) -> String {
    if milli % 1000 == 0 { (milli / 1000).to_string() } else { format!("{milli}m") }
}

/// The exact amount, with the largest binary suffix that divides it.
pub fn format_bytes(bytes: i64) -> String {
    [(40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")]
        .iter()
        .find(|(shift, _)| bytes != 0 && bytes % (1 << shift) == 0)
        .map_or_else(|| bytes.to_string(), |(shift, suffix)| format!("{}{suffix}", bytes >> shift))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_spelling_has_its_value() {
        for (text, decimals, value) in [
            ("1", 3, 1000),
            ("0.1", 3, 100),
            (".5", 3, 500),
            ("+2.", 3, 2000),
            ("250m", 3, 250),
            ("100u", 3, 1),
            ("1n", 0, 1),
            ("1.5Gi", 0, 3 << 29),
            ("64M", 0, 64_000_000),
            ("12e3", 0, 12_000),
            ("5E-1", 3, 500),
            ("1E", 0, 10_i64.pow(18)),
            ("-0", 0, 0),
            ("1.0000000000000000000000001", 0, 2),
            ("9Ei", 0, i64::MAX),
            ("1e2000000000", 0, i64::MAX),
            ("1e-2000000000", 0, 1),
        ] {
            assert_eq!(parse(text, decimals), Ok(value), "{text}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", ".", "Gi", "1GB", "1K", "1 Gi", "1.2.3", "1e", "--1", "1é"] {
            assert_eq!(parse(text, 0), Err(QuantityError::Malformed(text.into())));
        }
        assert_eq!(parse("-1", 0), Err(QuantityError::Negative("-1".into())));
    }

    proptest! {
        #[test]
        fn formatting_loses_nothing(value in 0..i64::MAX, shift in 0..50_u32) {
            let value = value >> shift << shift;
            prop_assert_eq!(parse(&format_bytes(value), 0), Ok(value));
            prop_assert_eq!(parse(&format_milli(value), 3), Ok(value));
        }
    }
}
