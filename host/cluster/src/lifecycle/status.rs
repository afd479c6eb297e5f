//! The ConfigMap `RULE.status`: the rule's state for people, and its reach for the next revision.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use wasmcontroller_core::{
    json::into_map,
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    marks,
    sync::action::Precondition,
    text,
};

use crate::client::{self, Api, ApiError, Patch, Url, writer};

const REACH_ANNOTATION: &str = "wasmcontroller.dev/reach";
const HOLD_ANNOTATION: &str = "wasmcontroller.dev/hold";
const MESSAGE_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Running,
    Waiting,
    /// The delete guard has stopped a new revision.
    Held,
    Failed,
}

impl State {
    pub const ALL: [Self; 4] = [Self::Running, Self::Waiting, Self::Held, Self::Failed];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "Running",
            Self::Waiting => "Waiting",
            Self::Held => "Held",
            Self::Failed => "Failed",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub state: State,
    pub message: String,
    /// The digest of the revision that was accepted, or empty.
    pub revision: String,
    pub reach: Option<Reach>,
    pub hold: Option<Hold>,
}

/// The delete guard's verdict on a revision. It stands whatever becomes of the parents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub revision: String,
    pub deletes: usize,
    pub children: usize,
}

/// Where a rule may have left objects and finalizers. Nothing else remembers once its rule.yaml has changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    pub parent: Arc<Kind>,
    pub namespaces: wasmcontroller_core::rule::Namespaces,
    /// With kinds that the rule no longer declares, for as long as it has objects of them.
    pub children: Vec<Arc<Kind>>,
    pub finalizers: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
}

impl Status {
    pub fn new(state: State, messages: &[String], revision: String, reach: Option<Reach>, hold: Option<Hold>) -> Self {
        Self { state, message: text::clip(&text::one_line(&messages.join("; ")), MESSAGE_BYTES), revision, reach, hold }
    }

    fn of(config_map: &Object) -> Option<Self> {
        let data = &config_map.value()["data"];
        let text = |key| data[key].as_str().unwrap_or_default().to_owned();
        let reach = config_map.annotation(REACH_ANNOTATION).and_then(|reach| serde_json::from_str(reach).ok());
        Some(Self {
            state: State::deserialize(&data["state"]).ok()?,
            message: text("message"),
            revision: text("revision"),
            reach,
            hold: config_map.annotation(HOLD_ANNOTATION).and_then(|hold| serde_json::from_str(hold).ok()),
        })
    }
}

/// Where one rule's status is kept.
pub struct Board {
    api: Api,
    rule: String,
    address: Address,
}

#[derive(Debug, thiserror::Error)]
pub enum BoardError {
    #[error("{0} exists and is not a rule's status, so it is left alone")]
    Stranger(Address),
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl Board {
    pub fn new(api: &Api, namespace: &str, rule: &str) -> Self {
        let address = Address::new(&Kind::config_map(), Some(namespace), &format!("{rule}.status"));
        Self { api: api.clone(), rule: rule.to_owned(), address }
    }

    fn is_ours(&self, config_map: &Object) -> bool {
        config_map.label(marks::STATUS_LABEL) == Some(&self.rule)
    }

    pub async fn read(&self) -> Result<Option<Status>, ApiError> {
        Ok(self
            .api
            .get(&self.address)
            .await?
            .filter(|stored| self.is_ours(stored))
            .and_then(|stored| Status::of(&stored)))
    }

    /// Returns the ConfigMap if it had to be written.
    pub async fn write(&self, status: &Status) -> Result<Option<Arc<Object>>, BoardError> {
        let mut body = self.address.object_with(into_map(json!({
            "metadata": {"labels": {marks::STATUS_LABEL: self.rule}},
            "data": {"state": status.state, "message": status.message, "revision": status.revision},
        })));
        if let Some(reach) = &status.reach {
            body["metadata"]["annotations"][REACH_ANNOTATION] = json!(reach).to_string().into();
        }
        if let Some(hold) = &status.hold {
            body["metadata"]["annotations"][HOLD_ANNOTATION] = json!(hold).to_string().into();
        }
        let (url, manager) = (Url::object(&self.address), "wasmcontroller");
        let reply = match self.api.get(&self.address).await? {
            None => self.api.create(url, manager, &body).await?,
            Some(stored) if !self.is_ours(&stored) => return Err(BoardError::Stranger(self.address.clone())),
            Some(stored) if Status::of(&stored).as_ref() == Some(status) => return Ok(None),
            Some(stored) => {
                Precondition::of(&stored).add_to(&mut body);
                self.api.patch(url, manager, Patch::Apply(&body)).await?
            }
        };
        Ok(Some(client::parse(&self.address.kind, &reply)?))
    }

    pub async fn remove(&self) -> Result<(), ApiError> {
        match self.api.get(&self.address).await?.filter(|stored| self.is_ours(stored)) {
            Some(stored) => writer::delete(&self.api, &self.address, &Precondition::of(&stored)).await.map(drop),
            None => Ok(()),
        }
    }
}
