//! A shallow parse of an object's JSON, which separates out managedFields in one pass.
//!
//! Only the top level and `metadata` are parsed as maps. Every other value stays as borrowed JSON text.

use std::{borrow::Cow, collections::BTreeMap, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, Visitor, value::MapDeserializer},
};
use serde_json::value::{RawValue, to_raw_value};

use crate::k8s::kind::Kind;

/// A string that borrows from the JSON text, unless it contains escapes.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// A JSON map in which the value of one key, `T::KEY`, is parsed and the others stay as text.
#[derive(Default)]
pub(super) struct ShallowMap<'a, T> {
    unparsed: BTreeMap<Cow<'a, str>, &'a RawValue>,
    parsed: T,
}

/// The type of the one value that a [`ShallowMap`] parses.
pub(super) trait ParsedField: Default {
    const KEY: &str;
}

/// A whole object, of which only `metadata` is parsed.
pub(super) type Outline<'a> = ShallowMap<'a, Metadata<'a>>;
/// An object's metadata, of which only `managedFields` is parsed.
pub(super) type Metadata<'a> = ShallowMap<'a, Vec<ManagedFieldsEntry<'a>>>;

/// One entry of `metadata.managedFields`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ManagedFieldsEntry<'a> {
    #[serde(borrow)]
    pub manager: Cow<'a, str>,
    #[serde(borrow)]
    pub operation: Cow<'a, str>,
    #[serde(borrow)]
    pub subresource: Cow<'a, str>,
    #[serde(borrow)]
    pub time: Option<Text<'a>>,
    #[serde(borrow, rename = "fieldsV1")]
    pub fields: Option<&'a RawValue>,
}

impl ParsedField for Metadata<'_> {
    const KEY: &'static str = "metadata";
}

impl ParsedField for Vec<ManagedFieldsEntry<'_>> {
    const KEY: &'static str = "managedFields";
}

impl<'a> Metadata<'a> {
    pub fn managed_fields(&self) -> &[ManagedFieldsEntry<'a>] {
        &self.parsed
    }

    /// Deserializes all of the metadata except managedFields.
    pub fn parse<T: Deserialize<'a>>(&self) -> serde_json::Result<T> {
        let fields = self.unparsed.iter().map(|(key, raw)| (key.as_ref(), *raw));
        T::deserialize(MapDeserializer::new(fields))
    }

    /// Deserializes one field. A missing field gives the type's default.
    pub fn field<T: Deserialize<'a> + Default>(&self, key: &str) -> serde_json::Result<T> {
        match self.unparsed.get(key) {
            Some(raw) => serde_json::from_str(raw.get()),
            None => Ok(T::default()),
        }
    }
}

impl<'a> Outline<'a> {
    pub fn metadata(&self) -> &Metadata<'a> {
        &self.parsed
    }

    /// The JSON of a top-level field other than `metadata`.
    pub fn text_of(&self, key: &str) -> Option<&'a str> {
        self.unparsed.get(key).map(|raw| raw.get())
    }

    /// The object's JSON without managedFields and `hidden_label`. The top-level keys and the keys of `metadata` are
    /// sorted.
    pub fn to_json(&self, kind: &Kind, hidden_label: Option<&str>) -> serde_json::Result<Box<RawValue>> {
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Field<'a> {
            Raw(&'a RawValue),
            Text(&'a str),
            Map(&'a BTreeMap<Cow<'a, str>, &'a RawValue>),
        }
        let other_labels;
        let mut metadata = Cow::Borrowed(&self.metadata().unparsed);
        if let Some(hidden) = hidden_label {
            let mut labels: BTreeMap<Text<'_>, &RawValue> = self.metadata().field("labels")?;
            labels.retain(|key, _| key.0 != hidden);
            other_labels = to_raw_value(&labels)?;
            metadata.to_mut().insert("labels".into(), &other_labels);
        }
        let mut fields: BTreeMap<&str, Field<'_>> =
            self.unparsed.iter().map(|(key, raw)| (key.as_ref(), Field::Raw(raw))).collect();
        // When it lists a built-in kind, the API server leaves these two out of each item.
        fields.insert("apiVersion", Field::Text(&kind.api_version));
        fields.insert("kind", Field::Text(&kind.kind));
        fields.insert("metadata", Field::Map(&metadata));
        to_raw_value(&fields)
    }
}

impl<'de, T: ParsedField + Deserialize<'de>> Deserialize<'de> for ShallowMap<'de, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ShallowMapVisitor(PhantomData))
    }
}

struct ShallowMapVisitor<T>(PhantomData<T>);

impl<'de, T: ParsedField + Deserialize<'de>> Visitor<'de> for ShallowMapVisitor<T> {
    type Value = ShallowMap<'de, T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut result = ShallowMap::default();
        while let Some(Text(key)) = map.next_key()? {
            if key == T::KEY {
                result.parsed = map.next_value()?;
            } else {
                result.unparsed.insert(key, map.next_value()?);
            }
        }
        Ok(result)
    }
}
