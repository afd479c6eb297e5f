//! Keeps the certificate authority in a Secret that all replicas share, and this replica's certificate signed by it.
//!
//! Any replica may create or renew the Secret. Each write has a precondition, so of several that try, one wins.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use rustls::sign::CertifiedKey;
use serde_json::{Value, json};
use tokio::time::sleep;
use wasmcontroller_core::{
    json,
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    marks,
    sync::action::Precondition,
    text::one_line,
    webhook::registration::server_names,
};

use super::{
    Webhooks,
    certificates::{Authority, Error, LEAF_RENEWED_AFTER},
};
use crate::client::{Api, Patch, Url};

/// A watch would need the right to list Secrets.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

pub fn secret_address(host_namespace: &str) -> Address {
    Address::new(&Kind::secret(), Some(host_namespace), "wasmcontroller-ca")
}

#[derive(Clone)]
pub struct Identity {
    authority: Authority,
    /// What the API server should trust, as PEM.
    pub authorities: String,
    pub leaf: Arc<CertifiedKey>,
    minted_at: Timestamp,
}

/// Never returns. While the Secret cannot be read, the replica goes on with what it has.
pub async fn keep_identity(webhooks: Arc<Webhooks>) {
    let address = secret_address(&webhooks.settings.namespace);
    let mut last_error = None;
    loop {
        let known = webhooks.identity.borrow().clone().ok();
        match next_identity(&webhooks, &address, known.as_ref()).await {
            Ok(identity) => {
                last_error = None;
                drop(webhooks.identity.send_replace(Ok(identity)));
            }
            Err(cause) => {
                let message = one_line(&format!("cannot use the certificate authority in {address}: {cause}"));
                if last_error.replace(message.clone()).as_ref() != Some(&message) {
                    tracing::warn!("{message}");
                }
                drop(webhooks.identity.send_replace(known.ok_or(message)));
            }
        }
        sleep(POLL_INTERVAL).await;
    }
}

async fn next_identity(webhooks: &Webhooks, address: &Address, known: Option<&Identity>) -> Result<Identity, Error> {
    let now = Timestamp::now();
    let authority = loop {
        if let Some(authority) = read_or_write(&webhooks.api, address, known.map(|it| &it.authority), now).await? {
            break authority;
        }
    };
    let authorities = authority.bundle(now);
    if let Some(known) = known.filter(|it| it.authority == authority && now < it.minted_at + LEAF_RENEWED_AFTER) {
        return Ok(Identity { authorities, ..known.clone() });
    }
    let url = webhooks.settings.operations.webhooks.as_ref().and_then(|webhooks| webhooks.url.as_ref());
    let leaf = authority.mint_leaf(server_names(&webhooks.settings.namespace, url), now)?;
    Ok(Identity { authority, authorities, leaf, minted_at: now })
}

/// `None` if another replica has written first. A deleted Secret is renewed from `known`, so no request is refused.
async fn read_or_write(
    api: &Api,
    address: &Address,
    known: Option<&Authority>,
    now: Timestamp,
) -> Result<Option<Authority>, Error> {
    let secret = api.get(address).await?;
    let stored = secret.as_deref().map(from_secret).transpose()?;
    if stored.as_ref().is_some_and(|stored| !stored.is_due_for_renewal(now)) {
        return Ok(stored);
    }
    let authority = Authority::new(stored.as_ref().or(known), now)?;
    let (url, mut body) = (Url::object(address), address.object_with(json::into_map(json!({"stringData": authority}))));
    let written = match &secret {
        None => api.create(url, marks::HOST_FIELD_MANAGER, &body).await,
        Some(secret) => {
            Precondition::of(secret).add_to(&mut body);
            api.patch(url, marks::HOST_FIELD_MANAGER, Patch::Merge(&body)).await
        }
    };
    match written {
        Ok(_) => {
            tracing::info!("made a new certificate authority in {address}");
            Ok(Some(authority))
        }
        Err(error) if error.code() == Some(409) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

fn from_secret(secret: &Object) -> Result<Authority, Error> {
    let mut texts = BTreeMap::new();
    for (key, encoded) in json::into_map(secret.value()["data"].take()) {
        texts.insert(key, String::from_utf8(BASE64_STANDARD.decode(encoded.as_str().unwrap_or_default())?)?);
    }
    let texts: Value = json!(texts);
    Ok(serde_json::from_value(texts).map_err(|error| format!("{error}. Delete it, and the host makes another"))?)
}
