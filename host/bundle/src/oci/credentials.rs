//! Finding a registry's password. No message here quotes a Secret, a config file or a helper's output.

use std::{env, fs, io, path::PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use docker_credential::{CredentialRetrievalError, DockerCredential, get_credential_from_reader};
use oci_client::{Reference, secrets::RegistryAuth};
use serde_json::{Value, json};
use wasmcontroller_core::yaml;

/// Where to look for a registry's password.
#[derive(Clone)]
pub enum Credentials {
    /// The Docker config of the user who runs this process.
    Docker,
    /// This Secret, as the API server returns it, and then the Docker config.
    PullSecret(Value),
}

pub struct Login {
    pub auth: RegistryAuth,
    /// What was sent, or why nothing was. A public module needs nothing, so this is told only after a refusal.
    pub account: String,
}

impl Credentials {
    /// Blocks, because the Docker config may name a helper program.
    pub(super) fn login(&self, reference: &Reference) -> Login {
        let server = match reference.registry() {
            "docker.io" => "https://index.docker.io/v1/",
            registry => registry,
        };
        let mut lacks = Vec::new();
        let secret = match self {
            Self::Docker => None,
            Self::PullSecret(secret) => Some(secret),
        };
        for secret in secret.map(Some).into_iter().chain([None]) {
            let (holder, config) = match secret {
                Some(secret) => {
                    (format!("Secret {}", secret["metadata"]["name"].as_str().unwrap_or_default()), from_secret(secret))
                }
                None => ("the Docker config".into(), docker_config()),
            };
            match config.and_then(|config| look_up(&config, server)) {
                Ok(auth) => return Login { auth, account: format!("the credentials are from {holder}") },
                Err(lack) => lacks.push(format!("{holder} {lack}")),
            }
        }
        Login { auth: RegistryAuth::Anonymous, account: format!("no credentials were sent: {}", lacks.join(", and ")) }
    }
}

fn from_secret(secret: &Value) -> Result<String, String> {
    let read = |key: &str| {
        let bytes = BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?;
        serde_json::from_str::<Value>(&yaml::decode(key, &bytes).ok()?).ok()
    };
    let auths = read(".dockerconfigjson").map(|config| config["auths"].clone()).or_else(|| read(".dockercfg"));
    // Only `auths`: the rest of a Docker config names programs to run.
    Ok(json!({"auths": auths.ok_or("has no JSON under .dockerconfigjson")?}).to_string())
}

fn docker_config() -> Result<String, String> {
    let folder = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = folder.or_else(|| Some(env::home_dir()?.join(".docker"))).ok_or("does not exist")?;
    let bytes = fs::read(folder.join("config.json")).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => "does not exist".to_owned(),
        _ => format!("cannot be read: {error}"),
    })?;
    Ok(yaml::decode("", &bytes).map_err(|_| "is not text")?.into_owned())
}

fn look_up(config: &str, server: &str) -> Result<RegistryAuth, String> {
    use CredentialRetrievalError as Fault;
    Err(match get_credential_from_reader(config.as_bytes(), server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => return Ok(RegistryAuth::Basic(user, password)),
        Ok(DockerCredential::IdentityToken(_)) => "has an identity token, and only passwords are supported".into(),
        Err(Fault::NoCredentialConfigured) => format!("has no entry for {server}"),
        Err(Fault::HelperFailure { helper, .. }) => format!("names {helper}, which has nothing for {server}"),
        Err(Fault::HelperCommunicationError | Fault::MalformedHelperResponse) => {
            "names a credential helper that is missing or broken".into()
        }
        Err(_) => "is malformed".into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn look_in(key: &str, config: Value) -> Result<RegistryAuth, String> {
        let secret = json!({"data": {key: BASE64_STANDARD.encode(config.to_string())}});
        look_up(&from_secret(&secret)?, "r.example")
    }

    #[test]
    fn both_kinds_of_pull_secret_are_read() {
        let expected = Ok(RegistryAuth::Basic("me".into(), "a:b".into()));
        let auths = json!({"https://r.example/v2/": {"auth": BASE64_STANDARD.encode("me:a:b")}});
        assert_eq!(look_in(".dockerconfigjson", json!({"auths": auths})), expected);
        assert_eq!(look_in(".dockercfg", auths), expected);
        assert_eq!(look_in("password", json!("x")), Err("has no JSON under .dockerconfigjson".into()));
    }

    #[test]
    fn a_pull_secret_runs_no_helper_and_gives_no_other_registrys_password() {
        let config = json!({
            "credsStore": "absent",
            "credHelpers": {"r.example": "absent"},
            "auths": {"other.example": {"username": "me", "password": "x"}},
        });
        assert_eq!(look_in(".dockerconfigjson", config), Err("has no entry for r.example".into()));
    }
}
