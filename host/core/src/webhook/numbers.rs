//! Gives back the numbers that a hook has returned in another form, only because of its language.
//!
//! JavaScript rounds an integer above 2^53, and prints 1.0 as 1. Neither is a change that the hook meant.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Number, Value};

const LARGEST_EXACT: f64 = (1_u64 << 53) as f64;

/// The integers of the shown object that a double may not hold, by the bits of the double that each becomes.
type LargeIntegers = HashMap<u64, BTreeSet<i128>>;

/// Puts the numbers of `shown` back in `returned`, wherever the hook has moved them. The error is for its author.
pub fn restore(shown: &Value, returned: &mut Value) -> Result<(), String> {
    let mut large = LargeIntegers::new();
    collect(shown, &mut large);
    restore_at(shown, returned, &large)
}

fn collect(value: &Value, large: &mut LargeIntegers) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect(item, large)),
        Value::Object(fields) => fields.values().for_each(|field| collect(field, large)),
        Value::Number(number) => {
            if let Some(integer) = number.as_i128().filter(|integer| integer.abs() as f64 >= LARGEST_EXACT) {
                large.entry((integer as f64).to_bits()).or_default().insert(integer);
            }
        }
        _ => {}
    }
}

/// `shown` is what was at the same place, if anything.
fn restore_at(shown: &Value, returned: &mut Value, large: &LargeIntegers) -> Result<(), String> {
    match returned {
        Value::Array(items) => {
            // Once a list has grown or shrunk, an index says nothing about where an item came from.
            let shown = shown.as_array().filter(|shown| shown.len() == items.len());
            let at = |index: usize| shown.map_or(&Value::Null, |shown| &shown[index]);
            items.iter_mut().enumerate().try_for_each(|(index, item)| restore_at(at(index), item, large))
        }
        Value::Object(fields) => fields.iter_mut().try_for_each(|(key, field)| restore_at(&shown[key], field, large)),
        Value::Number(number) => {
            if let Some(original) = original_of(number, shown.as_number(), large)? {
                *number = original;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

fn original_of(returned: &Number, shown: Option<&Number>, large: &LargeIntegers) -> Result<Option<Number>, String> {
    let Some(double) = returned.as_f64() else { return Ok(None) };
    // A language with 64-bit integers may have changed the last digits on purpose. A double prints in one way only.
    let is_rounded = returned.is_f64() || returned.to_string() == double.to_string();
    if !is_rounded {
        return Ok(None);
    }
    if shown.is_some_and(|shown| shown.as_f64() == Some(double)) {
        return Ok(shown.cloned());
    }
    match large.get(&double.to_bits()).map(Vec::from_iter).as_deref() {
        None => Ok(None),
        Some([only]) => Ok(Number::from_i128(**only)),
        Some(several) if several.iter().any(|integer| Some(**integer) == returned.as_i128()) => Ok(None),
        Some(several) => Err(format!(
            "{returned} may be {} or {}, rounded: leave such numbers in their place",
            several[0], several[1]
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn restored(shown: &str, returned: &str) -> Result<String, String> {
        let mut returned = serde_json::from_str(returned).unwrap();
        restore(&serde_json::from_str(shown).unwrap(), &mut returned).map(|()| returned.to_string())
    }

    #[test]
    fn a_number_that_was_only_rounded_or_respelt_comes_back_wherever_it_is() {
        for (shown, returned, expected) in [
            ("[9007199254740993,1.0]", "[9007199254740992,1]", "[9007199254740993,1.0]"),
            ("[9223372036854775807]", "[9223372036854776000]", "[9223372036854775807]"),
            ("[-9223372036854775808]", "[-9223372036854776000]", "[-9223372036854775808]"),
            ("[9007199254740993]", "[0,9007199254740992]", "[0,9007199254740993]"),
            (r#"{"a":9007199254740993}"#, r#"{"b":9007199254740992}"#, r#"{"b":9007199254740993}"#),
            (
                "[1152921504606846977,1152921504606846978]",
                "[1152921504606847000,1152921504606847000]",
                "[1152921504606846977,1152921504606846978]",
            ),
        ] {
            assert_eq!(restored(shown, returned).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_change_stays_even_in_the_last_digit() {
        for (shown, returned) in [("[1]", "[2]"), ("[1152921504606846977]", "[1152921504606846978]"), ("[1]", "[1.5]")]
        {
            assert_eq!(restored(shown, returned).as_deref(), Ok(returned));
        }
    }

    #[test]
    fn a_rounded_number_that_has_moved_and_has_two_possible_origins_is_refused() {
        let error = restored("[1152921504606846977,1152921504606846978]", "[1152921504606847000]").unwrap_err();
        assert!(error.contains("may be 1152921504606846977 or 1152921504606846978"), "{error}");
    }
}
