use std::fmt::{self, Debug};

use serde_json::Value;

use crate::{Api, Manifest, Ref, contains, eventually};

impl Api {
    /// Like [`eventually`], but it gives up at once if one of the test's hosts has crashed.
    #[track_caller]
    pub fn eventually<T: Debug>(&self, what: &str, mut look: impl FnMut() -> T, good: impl Fn(&T) -> bool) -> T {
        let look = || {
            self.hosts.assert_none_crashed();
            look()
        };
        eventually(what, look, good)
    }

    /// Waits for the object to exist.
    #[track_caller]
    pub fn wait_for(&self, target: impl Into<Ref>) -> Value {
        self.wait_on(target.into(), "to exist", |object| object.is_some()).unwrap()
    }

    /// Waits for an object that [`contains`] `expected`.
    #[track_caller]
    pub fn wait_for_match(&self, target: impl Into<Ref>, expected: impl Manifest) -> Value {
        let expected = self.expanded(expected);
        let matches = |object: Option<&Value>| object.is_some_and(|object| contains(object, &expected));
        self.wait_on(target.into(), &format!("to match {expected}"), matches).unwrap()
    }

    #[track_caller]
    pub fn wait_until(&self, target: impl Into<Ref>, good: impl Fn(&Value) -> bool) -> Value {
        self.wait_on(target.into(), "to meet a condition", |object| object.is_some_and(&good)).unwrap()
    }

    /// Waits for another object, with another uid, to take this one's name.
    #[track_caller]
    pub fn wait_for_replacement(&self, old: &Value) -> Value {
        let is_new = |new: Option<&Value>| new.is_some_and(|new| new["metadata"]["uid"] != old["metadata"]["uid"]);
        self.wait_on(old.into(), "to be replaced", is_new).unwrap()
    }

    #[track_caller]
    pub fn wait_until_gone(&self, target: impl Into<Ref>) {
        self.wait_on(target.into(), "to go", |object| object.is_none());
    }

    #[track_caller]
    fn wait_on(&self, target: Ref, what: &str, good: impl Fn(Option<&Value>) -> bool) -> Option<Value> {
        self.eventually(&format!("{target} {what}"), || Seen(self.find(&target)), |seen| good(seen.0.as_ref())).0
    }
}

/// Prints as JSON, without managedFields.
struct Seen(Option<Value>);

impl Debug for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(mut object) = self.0.clone() else { return f.write_str("no such object") };
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.remove("managedFields");
        }
        write!(f, "{object:#}")
    }
}
