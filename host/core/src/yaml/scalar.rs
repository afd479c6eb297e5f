//! Gives an unquoted YAML scalar the value that kubectl gives it. kubectl mostly follows YAML 1.1, with Go's numbers.

use serde_json::{Number, Value};

use super::error::Cause;

pub fn unquoted(text: &str) -> Result<Value, Cause> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Ok(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Ok(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Ok(false.into()),
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" | "-.inf" | "-.Inf"
        | "-.INF" => Err(Cause::NonFiniteNumber(text.to_owned())),
        _ => Ok(number(text).unwrap_or_else(|| text.into())),
    }
}

fn number(text: &str) -> Option<Value> {
    let starts_like_a_number = text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first));
    if !starts_like_a_number || text.starts_with("._") {
        return None;
    }
    let text = text.replace('_', "");
    if let Some(integer) = integer(&text) {
        return match i64::try_from(integer) {
            Ok(integer) => Some(integer.into()),
            Err(_) => Some(float_value(integer as f64)),
        };
    }
    let float: f64 = text.parse().ok()?;
    // Rust also parses "+inf" and "-nan", which are strings to kubectl.
    float.is_finite().then(|| float_value(float))
}

/// kubectl prints a float as JSON and parses it again, so whole floats such as 1.0 and 1e3 become integers.
fn float_value(float: f64) -> Value {
    match float.to_string().parse::<i128>().ok().and_then(Number::from_i128) {
        Some(integer) => Value::Number(integer),
        None => float.into(),
    }
}

/// Parses an integer in Go's syntax, if it fits an `i64` or a `u64`.
fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    // `from_str_radix` would accept a second sign here, as in "0x+1".
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let integer = if text.starts_with('-') { -magnitude } else { magnitude };
    (integer >= i128::from(i64::MIN)).then_some(integer)
}
