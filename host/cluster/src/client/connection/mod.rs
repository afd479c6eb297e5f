//! Connects to a cluster wherever kubectl would: through its proxy, and with credentials that are renewed.
//!
//! kube's own client reads `NO_PROXY` and token files differently from kubectl, and never renews some credentials. So
//! only its parts are used here.

mod client;
mod credentials;
mod exec_plugin;
mod kubeconfig;
mod oidc;
mod transport;

use std::{path::Path, sync::Arc, time::Duration};

pub use client::Client;
pub use credentials::CredentialError;
use http::{HeaderValue, Request, Response, StatusCode, header};
use hyper::body::Incoming;
use kube::{Config, client::Body};
use tokio::{sync::Mutex, time::Instant};
use tower::{BoxError, ServiceExt};

use self::{
    credentials::{Credential, CredentialSource},
    transport::Transport,
};
use super::error::ConnectCause;

/// Keeps a failing plugin, or a credential that the server refuses, from being fetched again for every request.
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

/// One cluster and one user's credentials. All clients that are made from it share its sockets.
pub struct Connection {
    config: Config,
    login: Arc<Mutex<Login>>,
}

/// The current credential, and a transport that sends it.
struct Login {
    source: CredentialSource,
    credential: Credential,
    transport: Transport,
    last_attempt: Instant,
    /// Why the last attempt to renew the credential failed.
    error: Option<Arc<ConnectCause>>,
    was_refused: bool,
}

impl Connection {
    pub(super) async fn open(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Arc<Self>, ConnectCause> {
        let (mut config, files) = kubeconfig::load(kubeconfig, context).await?;
        config
            .headers
            .push((header::USER_AGENT, HeaderValue::from_static(wasmcontroller_bundle::http_client::USER_AGENT)));

        let mut source = CredentialSource::of(&config.auth_info, files);
        let credential = source.fetch().await?;
        let transport = transport::build(&credential.added_to(&config))?;
        let login =
            Login { source, credential, transport, last_attempt: Instant::now(), error: None, was_refused: false };
        Ok(Arc::new(Self { config, login: Arc::new(Mutex::new(login)) }))
    }

    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let response = self.transport().await?.oneshot(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.login.lock().await.was_refused = true;
        }
        Ok(response)
    }

    /// The transport, after renewing its credential if that is due.
    async fn transport(self: &Arc<Self>) -> Result<Transport, BoxError> {
        let mut login = self.login.clone().lock_owned().await;
        if login.needs_renewal() {
            // A plugin may wait for a person to log in. In a task of its own, it outlasts this request's timeout.
            let connection = self.clone();
            let renewal = tokio::spawn(async move {
                login.error = login.renew(&connection.config).await.err().map(Arc::new);
                login.last_attempt = Instant::now();
                login
            });
            login = renewal.await?;
        }
        match &login.error {
            Some(error) if login.credential.has_expired() || login.was_refused => Err(error.clone().into()),
            _ => Ok(login.transport.clone()),
        }
    }
}

impl Login {
    fn needs_renewal(&self) -> bool {
        let is_stale = self.was_refused || self.credential.is_due_for_renewal();
        is_stale && self.last_attempt.elapsed() >= MIN_RENEWAL_INTERVAL
    }

    async fn renew(&mut self, config: &Config) -> Result<(), ConnectCause> {
        let credential = self.source.fetch().await?;
        if !credential.is_same_as(&self.credential) {
            self.transport = transport::build(&credential.added_to(config))?;
        }
        self.credential = credential;
        self.was_refused = false;
        Ok(())
    }
}
