//! Sizes and durations, spelt as in Kubernetes manifests.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use crate::k8s::quantity;

/// A number of bytes, such as `64Mi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Value")]
pub struct ByteSize(pub u64);

/// A length of time above zero, such as `500ms`, `5s` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Value")]
pub struct Period(pub Duration);

impl FromStr for ByteSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match quantity::parse(text) {
            Some(bytes) if bytes >= 1.0 => Ok(Self(bytes as u64)),
            _ => Err(format!("{text:?} is not a size, such as 64Mi")),
        }
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
        let duration = text.parse::<jiff::SignedDuration>().ok().and_then(|signed| Duration::try_from(signed).ok());
        match duration {
            Some(duration) if !duration.is_zero() && duration <= TEN_YEARS => Ok(Self(duration)),
            _ => Err(format!("{text:?} is not a duration, such as 500ms, 30s, 10m or 1h30m")),
        }
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match [(30, "Gi"), (20, "Mi"), (10, "Ki")].into_iter().find(|(bits, _)| self.0.trailing_zeros() >= *bits) {
            Some((bits, unit)) => write!(f, "{}{unit}", self.0 >> bits),
            None => write!(f, "{}", self.0),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

macro_rules! written_as_text {
    ($unit:ident, $schema:tt) => {
        impl TryFrom<Value> for $unit {
            type Error = String;

            fn try_from(value: Value) -> Result<Self, String> {
                value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
            }
        }

        impl JsonSchema for $unit {
            fn schema_name() -> Cow<'static, str> {
                stringify!($unit).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}
written_as_text!(ByteSize, {"type": ["string", "integer"], "examples": ["64Mi"]});
written_as_text!(Period, {"type": "string", "examples": ["5s", "10m"]});
