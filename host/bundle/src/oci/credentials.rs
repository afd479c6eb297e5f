//! Finds the password for a registry.
//!
//! No message here quotes a Secret, a config file or a credential helper's output, since those may contain passwords.

use std::{env, fs, io, path::PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use docker_credential::{CredentialRetrievalError, DockerCredential, get_credential_from_reader};
use oci_client::{Reference, secrets::RegistryAuth};
use serde_json::{Value, json};
use wasmcontroller_core::yaml;

use super::keyring;

/// Where to look for a registry's password.
#[derive(Clone)]
pub enum Credentials {
    /// The Docker config of the user who runs this process.
    Docker,
    /// This Secret, as the API server returns it. If it has no password for the registry, the Docker config is tried.
    PullSecret(Value),
    /// For a tenant's rule: its Secret if it names one, and never the Docker config. The pull also uses the tenant's own
    /// cache and pauses, and never connects to a link-local address.
    Tenant { namespace: String, pull_secret: Option<Value> },
}

#[derive(Clone)]
pub struct Login {
    pub auth: RegistryAuth,
    /// Says where the credentials came from, or why there are none. It is shown only if the registry denies access,
    /// because a public module needs no credentials.
    pub explanation: String,
}

/// Why a Secret or the Docker config gave no password. Each message follows the name of the one that was tried.
#[derive(Debug, thiserror::Error)]
enum NoPassword {
    #[error("has no JSON under .dockerconfigjson")]
    NotAPullSecret,
    #[error("does not exist")]
    NoConfigFile,
    #[error("cannot be read: {0}")]
    ReadConfig(io::Error),
    #[error("is not text")]
    NotText,
    #[error("is malformed")]
    Malformed,
    #[error("has no entry for {server}")]
    NoEntry { server: String },
    #[error("has an identity token, and only passwords are supported")]
    IdentityToken,
    #[error("names {helper}, which has nothing for {server}")]
    NoEntryInHelper { helper: String, server: String },
    #[error("names a credential helper that is missing or broken")]
    RunHelper,
}

impl Credentials {
    /// The tenant's namespace. `None` for an administrator.
    pub(crate) fn tenant(&self) -> Option<&str> {
        match self {
            Self::Tenant { namespace, .. } => Some(namespace),
            Self::Docker | Self::PullSecret(_) => None,
        }
    }

    /// The logins to try, in order. There is always one, which may be anonymous.
    ///
    /// This blocks, because the Docker config may name a credential helper to run.
    pub(super) fn logins(&self, reference: &Reference) -> Vec<Login> {
        let mut reasons = Vec::new();
        if let Self::PullSecret(secret) | Self::Tenant { pull_secret: Some(secret), .. } = self {
            let name = secret["metadata"]["name"].as_str().unwrap_or_default();
            let login = |auth| Login { auth, explanation: format!("the credentials are from Secret {name}") };
            match passwords_in_secret(secret, reference) {
                Ok(passwords) => return passwords.into_iter().map(login).collect(),
                Err(reason) => reasons.push(format!("Secret {name} {reason}")),
            }
        }
        match self {
            Self::Tenant { pull_secret: Some(_), .. } => {}
            Self::Tenant { pull_secret: None, .. } => reasons.push("the rule has no `pullSecret`".into()),
            Self::Docker | Self::PullSecret(_) => {
                match read_docker_config().and_then(|config| find_password(&config, docker_server(reference))) {
                    Ok(auth) => {
                        return vec![Login { auth, explanation: "the credentials are from the Docker config".into() }];
                    }
                    Err(reason) => reasons.push(format!("the Docker config {reason}")),
                }
            }
        }
        let explanation = format!("no credentials were sent: {}", reasons.join(", and "));
        vec![Login { auth: RegistryAuth::Anonymous, explanation }]
    }
}

/// The key under which Docker stores a registry's credentials.
fn docker_server(reference: &Reference) -> &str {
    match reference.registry() {
        "docker.io" => "https://index.docker.io/v1/",
        registry => registry,
    }
}

/// Every password that the kubelet would try, or else the one that Docker would use.
fn passwords_in_secret(secret: &Value, reference: &Reference) -> Result<Vec<RegistryAuth>, NoPassword> {
    let auths = auths_in_secret(secret)?;
    let server = docker_server(reference);
    // Only `auths` is passed on. Other keys name credential helpers, and a Secret must not make the host run a program.
    let password_in = |auths: Value| find_password(&json!({"auths": auths}).to_string(), server);

    let keys = auths.as_object().into_iter().flat_map(|auths| auths.keys().map(String::as_str));
    let matching = keyring::matching_keys(keys, reference).into_iter();
    let passwords: Vec<_> = matching.filter_map(|key| password_in(json!({server: auths[key]})).ok()).collect();
    if passwords.is_empty() { Ok(vec![password_in(auths)?]) } else { Ok(passwords) }
}

/// The entries of a Secret of the type `kubernetes.io/dockerconfigjson` or `kubernetes.io/dockercfg`.
fn auths_in_secret(secret: &Value) -> Result<Value, NoPassword> {
    let read_json = |key: &str| {
        let bytes = BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?;
        serde_json::from_str::<Value>(&yaml::decode(key, &bytes).ok()?).ok()
    };
    match read_json(".dockerconfigjson") {
        Some(config) => Ok(config["auths"].clone()),
        None => read_json(".dockercfg").ok_or(NoPassword::NotAPullSecret),
    }
}

fn read_docker_config() -> Result<String, NoPassword> {
    let folder = match env::var_os("DOCKER_CONFIG") {
        Some(folder) if !folder.is_empty() => PathBuf::from(folder),
        _ => env::home_dir().ok_or(NoPassword::NoConfigFile)?.join(".docker"),
    };
    let bytes = fs::read(folder.join("config.json")).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => NoPassword::NoConfigFile,
        _ => NoPassword::ReadConfig(error),
    })?;
    Ok(yaml::decode("", &bytes).map_err(|_| NoPassword::NotText)?.into_owned())
}

fn find_password(config: &str, server: &str) -> Result<RegistryAuth, NoPassword> {
    use CredentialRetrievalError::{
        HelperCommunicationError, HelperFailure, MalformedHelperResponse, NoCredentialConfigured,
    };
    match get_credential_from_reader(config.as_bytes(), server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(RegistryAuth::Basic(user, password)),
        Ok(DockerCredential::IdentityToken(_)) => Err(NoPassword::IdentityToken),
        Err(NoCredentialConfigured) => Err(NoPassword::NoEntry { server: server.into() }),
        Err(HelperFailure { helper, .. }) => Err(NoPassword::NoEntryInHelper { helper, server: server.into() }),
        Err(HelperCommunicationError | MalformedHelperResponse) => Err(NoPassword::RunHelper),
        Err(_) => Err(NoPassword::Malformed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn password_in_secret(key: &str, config: Value) -> Result<RegistryAuth, String> {
        let secret = json!({"data": {key: BASE64_STANDARD.encode(config.to_string())}});
        let passwords = passwords_in_secret(&secret, &"r.example/team/a:1".parse().unwrap());
        passwords.map(|mut passwords| passwords.remove(0)).map_err(|reason| reason.to_string())
    }

    #[test]
    fn both_kinds_of_pull_secret_are_read() {
        let expected = Ok(RegistryAuth::Basic("me".into(), "a:b".into()));
        let auths = json!({"https://r.example/v2/": {"auth": BASE64_STANDARD.encode("me:a:b")}});
        assert_eq!(password_in_secret(".dockerconfigjson", json!({"auths": auths})), expected);
        assert_eq!(password_in_secret(".dockercfg", auths), expected);
        assert_eq!(password_in_secret("password", json!("x")), Err("has no JSON under .dockerconfigjson".into()));
    }

    #[test]
    fn a_key_that_only_docker_would_match_is_used_if_no_other_does() {
        let entry = |user: &str| json!({"username": user, "password": "x"});
        let user = |name: &str| Ok(RegistryAuth::Basic(name.into(), "x".into()));
        let mut auths = json!({"https://r.example/other": entry("docker")});
        assert_eq!(password_in_secret(".dockercfg", auths.clone()), user("docker"));
        auths["*.example/team"] = entry("kubelet");
        assert_eq!(password_in_secret(".dockercfg", auths), user("kubelet"));
    }

    #[test]
    fn a_pull_secret_runs_no_helper_and_gives_no_other_registrys_password() {
        let config = json!({
            "credsStore": "absent",
            "credHelpers": {"r.example": "absent"},
            "auths": {"other.example": {"username": "me", "password": "x"}},
        });
        assert_eq!(password_in_secret(".dockerconfigjson", config), Err("has no entry for r.example".into()));
    }
}
