//! Renews the ID token of a kubeconfig's `oidc` auth provider, and saves it there as kubectl does.

use std::{
    collections::HashMap,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use jiff::Timestamp;
use kube::config::Kubeconfig;
use reqwest::{Certificate, Client, RequestBuilder};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::credentials::{Credential, Lifetime};
use crate::client::error::with_sources;

pub const PROVIDER_NAME: &str = "oidc";
const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
const ISSUER: &str = "idp-issuer-url";
const CLIENT_ID: &str = "client-id";
const QUOTES: [char; 2] = ['"', '\''];
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the kubeconfig has no {0} to renew it with")]
    MissingSetting(&'static str),
    #[error("the identity provider's certificate authority cannot be read")]
    ReadAuthority,
    #[error("the identity provider did not renew it: {}", with_sources(.0))]
    Request(#[from] reqwest::Error),
    #[error("the identity provider's answer has no {0}")]
    MissingInAnswer(&'static str),
}

pub struct Provider {
    /// The provider's `config` in the kubeconfig.
    pub settings: HashMap<String, String>,
    pub kubeconfig_files: Vec<PathBuf>,
}

impl Provider {
    pub async fn credential(&mut self) -> Result<Credential, Error> {
        if self.current_credential().is_none() {
            self.reread_settings();
        }
        if let Some(credential) = self.current_credential() {
            return Ok(credential);
        }

        let answer = self.refresh().await?;
        let id_token = answer["id_token"].as_str().ok_or(Error::MissingInAnswer("id_token"))?;
        self.save(ID_TOKEN, id_token);
        if let Some(refresh_token) = answer["refresh_token"].as_str() {
            self.save(REFRESH_TOKEN, refresh_token);
        }
        Ok(credential_of(id_token))
    }

    fn current_credential(&self) -> Option<Credential> {
        self.setting(ID_TOKEN).ok().map(credential_of).filter(|credential| !credential.is_due_for_renewal())
    }

    /// kubectl may have renewed the tokens meanwhile, and a refresh token often works only once.
    fn reread_settings(&mut self) {
        let kubeconfigs = self.kubeconfig_files.iter().filter_map(|file| Kubeconfig::read_from(file).ok());
        let users = kubeconfigs.flat_map(|kubeconfig| kubeconfig.auth_infos);
        let all_settings = users.filter_map(|user| Some(user.auth_info?.auth_provider?.config));
        let is_same_login = |settings: &HashMap<String, String>| {
            let subject = |settings: &HashMap<String, String>| Some(claims(settings.get(ID_TOKEN)?)?["sub"].take());
            [ISSUER, CLIENT_ID].iter().all(|key| settings.get(*key) == self.settings.get(*key))
                && subject(settings).is_some_and(|it| Some(it) == subject(&self.settings))
        };
        if let Some(settings) = all_settings.into_iter().find(is_same_login) {
            self.settings = settings;
        }
    }

    async fn refresh(&self) -> Result<Value, Error> {
        let (client_id, refresh_token) = (self.setting(CLIENT_ID)?, self.setting(REFRESH_TOKEN)?);
        let http = self.http_client()?;
        let issuer = self.setting(ISSUER)?.trim_end_matches('/');
        let discovered = json_answer(http.get(format!("{issuer}/.well-known/openid-configuration"))).await?;
        let endpoint = discovered["token_endpoint"].as_str().ok_or(Error::MissingInAnswer("token_endpoint"))?;

        let mut form = vec![("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
        // Providers differ in where they want the client's secret. kubectl too tries the header and then the form.
        if let Ok(secret) = self.setting("client-secret") {
            if let Ok(answer) = json_answer(http.post(endpoint).basic_auth(client_id, Some(secret)).form(&form)).await {
                return Ok(answer);
            }
            form.push(("client_secret", secret));
        }
        form.push(("client_id", client_id));
        json_answer(http.post(endpoint).form(&form)).await
    }

    fn http_client(&self) -> Result<Client, Error> {
        let builder = wasmcontroller_bundle::http_client::builder().timeout(TIMEOUT);
        let pem = match (self.setting("idp-certificate-authority-data"), self.setting("idp-certificate-authority")) {
            (Ok(data), _) => BASE64_STANDARD.decode(data).ok(),
            (_, Ok(path)) => fs::read(path).ok(),
            _ => return Ok(builder.build()?),
        };
        let authorities = pem.and_then(|pem| Certificate::from_pem_bundle(&pem).ok()).ok_or(Error::ReadAuthority)?;
        Ok(builder.tls_certs_only(authorities).build()?)
    }

    fn setting(&self, key: &'static str) -> Result<&str, Error> {
        self.settings.get(key).map(String::as_str).filter(|value| !value.is_empty()).ok_or(Error::MissingSetting(key))
    }

    /// The provider may have revoked the old token, so kubectl needs the new one too.
    fn save(&mut self, key: &str, token: &str) {
        let old = self.settings.insert(key.to_owned(), token.to_owned());
        let Some(old) = old.filter(|old| !old.is_empty() && old != token) else { return };
        for file in &self.kubeconfig_files {
            if let Err(error) = replace_in_file(file, key, &old, token) {
                tracing::warn!("could not save the renewed {key} in {}: {error}", file.display());
            }
        }
    }
}

async fn json_answer(request: RequestBuilder) -> Result<Value, Error> {
    Ok(request.send().await?.error_for_status()?.json().await?)
}

fn credential_of(id_token: &str) -> Credential {
    let seconds = claims(id_token).and_then(|claims| claims["exp"].as_f64());
    let expiry = seconds.and_then(|seconds| Timestamp::from_second(seconds as i64).ok());
    let lifetime = expiry.map_or(Lifetime::Unknown, Lifetime::ExpiresAt);
    Credential { token: Some(id_token.to_owned()), certificate: None, lifetime }
}

/// The signature is the API server's to check.
fn claims(id_token: &str) -> Option<Value> {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(id_token.split('.').nth(1)?).ok()?;
    serde_json::from_slice(&payload).ok().filter(Value::is_object)
}

/// Changes only the value of `key`, so that the rest of the file keeps its comments and layout.
fn replace_in_file(file: &Path, key: &str, old: &str, new: &str) -> io::Result<()> {
    let file = file.canonicalize()?;
    let text = fs::read_to_string(&file)?;
    let follows_key = |start: &usize| text[..*start].trim_end_matches([' ', ':', '"', '\'']).ends_with(key);
    let Some(start) = text.match_indices(old).map(|(start, _)| start).find(follows_key) else { return Ok(()) };

    let (before, after) = (&text[..start], &text[start + old.len()..]);
    // The new value is always quoted, so that no token can be read as YAML.
    let updated =
        [before.trim_end_matches(QUOTES), &serde_json::to_string(new)?, after.trim_start_matches(QUOTES)].concat();
    let mut replacement = NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    replacement.as_file().set_permissions(fs::metadata(&file)?.permissions())?;
    replacement.write_all(updated.as_bytes())?;
    replacement.persist(&file)?;
    Ok(())
}
