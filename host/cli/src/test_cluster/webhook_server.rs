//! Answers the API server's admission and conversion reviews on loopback, with the hooks of the current case.
//!
//! The host's own server would not do: a case's calls need its clock, its seeds, its `user` and its `answers`.

use std::{collections::BTreeMap, net::Ipv4Addr, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use http_body_util::{BodyExt, Full};
use hyper::{
    Request, Response,
    body::{Bytes, Incoming},
    header::CONTENT_TYPE,
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use wasmcontroller_control_plane::Authority;
use wasmcontroller_core::{
    hook::call::HookName,
    json,
    k8s::kind::Address,
    webhook::registration::{Target, parse_url},
};
use wasmcontroller_harness::{HOST_NAMESPACE, Webhooks};

pub struct WebhookServer {
    pub target: Target,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    current: Option<Arc<Webhooks>>,
    /// The objects that the case or the rule is writing.
    under_review: Vec<Address>,
    /// By the name of their CRD. The API server's caches may convert an object after its case has ended.
    converters: BTreeMap<String, Arc<Webhooks>>,
}

impl WebhookServer {
    /// It serves until the process ends.
    pub async fn start(authority: &Authority) -> anyhow::Result<Arc<Self>> {
        let tls = TlsAcceptor::from(authority.server(&[&Ipv4Addr::LOCALHOST.to_string()])?.server_tls()?);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = parse_url(&format!("https://{}", listener.local_addr()?)).map_err(anyhow::Error::msg)?;
        let target = Target { host_namespace: HOST_NAMESPACE.into(), url: Some(url), authorities: authority.pem() };
        let server = Arc::new(Self { target, state: Mutex::default() });

        let accepting = server.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(accepting.clone().serve(tls.clone(), socket));
            }
        });
        Ok(server)
    }

    /// These hooks answer from now on.
    pub fn switch_to(&self, webhooks: &Arc<Webhooks>) {
        let mut state = self.state.lock();
        state.current = Some(webhooks.clone());
        if webhooks.rule.spec.conversion {
            state.converters.insert(webhooks.rule.parent.resource(), webhooks.clone());
        }
    }

    /// Asks the hooks about these objects while `write` runs. Any other request, such as the garbage collector's, is
    /// allowed.
    pub async fn review_during<T>(&self, addresses: Vec<Address>, write: impl Future<Output = T>) -> T {
        self.state.lock().under_review = addresses;
        let outcome = write.await;
        self.state.lock().under_review.clear();
        outcome
    }

    /// An error needs no report here, because the API server fails the request that it was for.
    async fn serve(self: Arc<Self>, tls: TlsAcceptor, socket: TcpStream) -> anyhow::Result<()> {
        socket.set_nodelay(true)?;
        let stream = TokioIo::new(tls.accept(socket).await?);
        let service = service_fn(move |request| self.clone().respond(request));
        Ok(http1::Builder::new().serve_connection(stream, service).await?)
    }

    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> anyhow::Result<Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let review: Value = serde_json::from_slice(&body.collect().await?.to_bytes())?;
        let (path, request) = (head.uri.path(), &review["request"]);
        let mut response = match path.trim_start_matches('/').split_once('/') {
            Some(("mutate", _)) => self.admit(HookName::Mutate, request).await,
            Some(("validate", _)) => self.admit(HookName::Validate, request).await,
            Some(("convert", crd)) => self.convert(crd, request).await,
            // A probe learns from the refusal which registration is in force.
            _ => refusal(path),
        };
        response["uid"] = request["uid"].clone();
        let review = json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
        Ok(Response::builder().header(CONTENT_TYPE, "application/json").body(review.to_string().into())?)
    }

    async fn admit(&self, hook: HookName, request: &Value) -> Value {
        let Some((webhooks, address)) = self.reviewer_of(request) else { return json!({"allowed": true}) };
        match webhooks.answer_review(hook, &address, request).await {
            Ok(patch) if patch.is_empty() => json!({"allowed": true}),
            Ok(patch) => {
                let patch = BASE64_STANDARD.encode(json!(patch).to_string());
                json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
            }
            Err(message) => refusal(&message),
        }
    }

    /// The hooks to ask about a request, and the object that it is about.
    fn reviewer_of(&self, request: &Value) -> Option<(Arc<Webhooks>, Address)> {
        let state = self.state.lock();
        let webhooks = state.current.clone()?;
        let kind = &webhooks.rule.parent;
        let address = Address::new(kind, request["namespace"].as_str(), request["name"].as_str()?);
        let is_parent_kind = request["kind"]["group"] == kind.group() && request["kind"]["kind"] == kind.kind;
        (is_parent_kind && state.under_review.contains(&address)).then_some((webhooks, address))
    }

    async fn convert(&self, crd: &str, request: &Value) -> Value {
        match self.converted_objects(crd, request).await {
            Ok(objects) => json!({"result": {"status": "Success"}, "convertedObjects": objects}),
            Err(message) => json!({"result": {"status": "Failure", "message": message}}),
        }
    }

    async fn converted_objects(&self, crd: &str, request: &Value) -> Result<Vec<Value>, String> {
        let webhooks = self.state.lock().converters.get(crd).cloned();
        let webhooks = webhooks.ok_or_else(|| format!("no case of the rule that converts {crd} has started"))?;
        let api_version = request["desiredAPIVersion"].as_str().unwrap_or_default();
        let mut converted = Vec::new();
        for object in json::items(&request["objects"]) {
            converted.push(webhooks.convert(object, api_version).await?);
        }
        Ok(converted)
    }
}

fn refusal(message: &str) -> Value {
    json!({"allowed": false, "status": {"code": 422, "reason": "Invalid", "message": message}})
}
