//! What an unquoted scalar means to kubectl, whose YAML is mostly 1.1 and whose numbers are Go's.

use serde_json::{Number, Value};

pub fn plain(text: &str) -> Result<Value, String> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" | "-.inf" | "-.Inf"
        | "-.INF" => return Err(format!("JSON has no number {text}; if it is text, put it in quotes")),
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

pub fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) || text.starts_with("._") {
        return None;
    }
    let text = text.replace('_', "");
    let float = match integer(&text) {
        Some(integer) if i64::try_from(integer).is_ok() => return Some((integer as i64).into()),
        Some(integer) => integer as f64,
        // Rust would take "+inf" and "-nan" too.
        None => text.parse::<f64>().ok().filter(|float| float.is_finite())?,
    };
    // kubectl passes it through JSON text, where 1.0 and 1e3 become integers.
    let whole = float.to_string().parse().ok().and_then(Number::from_i128);
    Some(whole.map_or_else(|| float.into(), Value::Number))
}

/// One that fits 64 bits, signed or not.
fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let size = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    if text.starts_with('-') { Some(-size).filter(|integer| *integer >= i64::MIN.into()) } else { Some(size) }
}
