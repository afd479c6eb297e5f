//! Takes an object's text apart in one pass, and puts it together again without managedFields.

use std::{borrow::Cow, collections::BTreeMap, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, Visitor, value::MapDeserializer},
};
use serde_json::value::{RawValue, to_raw_value};

use crate::k8s::kind::Kind;

/// A string that is copied only if it has escapes.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// A map whose members are left as text, apart from the one that `T` names.
#[derive(Default)]
pub(super) struct Members<'a, T> {
    raw: BTreeMap<Cow<'a, str>, &'a RawValue>,
    pub inner: T,
}

pub(super) trait Inner: Default {
    const KEY: &str;
}

pub(super) type Outline<'a> = Members<'a, Metadata<'a>>;
pub(super) type Metadata<'a> = Members<'a, Vec<Entry<'a>>>;

/// One of managedFields.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Entry<'a> {
    #[serde(borrow)]
    pub manager: Cow<'a, str>,
    #[serde(borrow)]
    pub operation: Cow<'a, str>,
    #[serde(borrow)]
    pub subresource: Cow<'a, str>,
    #[serde(borrow, rename = "fieldsV1")]
    pub fields: Option<&'a RawValue>,
}

impl Inner for Metadata<'_> {
    const KEY: &'static str = "metadata";
}

impl Inner for Vec<Entry<'_>> {
    const KEY: &'static str = "managedFields";
}

impl<'a> Metadata<'a> {
    pub fn parse<T: Deserialize<'a>>(&self) -> serde_json::Result<T> {
        T::deserialize(MapDeserializer::new(self.raw.iter().map(|(key, raw)| (&**key, *raw))))
    }

    pub fn field<T: Deserialize<'a> + Default>(&self, key: &str) -> serde_json::Result<T> {
        self.raw.get(key).map_or_else(|| Ok(T::default()), |raw| serde_json::from_str(raw.get()))
    }
}

impl Outline<'_> {
    /// With the keys of the object and of its metadata sorted.
    pub fn to_json(&self, kind: &Kind) -> serde_json::Result<Box<RawValue>> {
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Member<'a> {
            Raw(&'a RawValue),
            Text(&'a str),
            Map(&'a BTreeMap<Cow<'a, str>, &'a RawValue>),
        }
        let mut members: BTreeMap<&str, _> = self.raw.iter().map(|(key, raw)| (&**key, Member::Raw(raw))).collect();
        // The items of a list of a built-in kind come without their type.
        members.insert("apiVersion", Member::Text(&kind.api_version));
        members.insert("kind", Member::Text(&kind.kind));
        members.insert("metadata", Member::Map(&self.inner.raw));
        to_raw_value(&members)
    }
}

impl<'de, T: Inner + Deserialize<'de>> Deserialize<'de> for Members<'de, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MembersVisitor(PhantomData))
    }
}

struct MembersVisitor<T>(PhantomData<T>);

impl<'de, T: Inner + Deserialize<'de>> Visitor<'de> for MembersVisitor<T> {
    type Value = Members<'de, T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Members::default();
        while let Some(Text(key)) = map.next_key()? {
            if key == T::KEY {
                members.inner = map.next_value()?;
            } else {
                members.raw.insert(key, map.next_value()?);
            }
        }
        Ok(members)
    }
}
