//! The one HTTP client for all rules' endpoints.
//!
//! The core crate has checked a request against its rule. This checks it against `--allow-http`, adds the credentials,
//! and obeys `Retry-After`. When a sync may use it is decided in `controller/endpoints.rs`.

mod connections;
mod oauth2;
mod secret_cache;

use std::{collections::BTreeMap, time::Instant};

use async_trait::async_trait;
use http::{Method, header::CONTENT_LENGTH};
use reqwest::{Client, RequestBuilder, Response, Url};
use tokio::time::timeout;
use wasmcontroller_bundle::{
    http_client::{is_not_tls, root_cause},
    rate_limits::{RateLimits, RetryAfter},
};
use wasmcontroller_core::{
    endpoint::{
        Answer, NoAnswer,
        allow::AllowList,
        credentials::Credentials,
        request::HttpRequest,
        transport::{Caller, Transport},
    },
    rule::{ByteSize, Rule},
};

pub(crate) use self::secret_cache::SecretCache;
use self::{connections::Connections, oauth2::Tokens};

pub struct EndpointClient {
    allowed: AllowList,
    connections: Connections,
    tokens: Tokens,
    rate_limits: RateLimits,
}

impl EndpointClient {
    /// It reaches only the hosts that `allowed` names.
    pub fn new(allowed: AllowList) -> Self {
        Self {
            allowed,
            connections: Connections::default(),
            tokens: Tokens::default(),
            rate_limits: RateLimits::default(),
        }
    }

    /// Says which of a rule's endpoints no parent can reach.
    pub(crate) fn refusals(&self, rule: &Rule) -> Vec<String> {
        let mut refusals = Vec::new();
        for (name, endpoint) in &rule.endpoints {
            let causes = endpoint.fixed_urls().filter_map(|url| self.allowed.check(&url).err());
            refusals.extend(causes.map(|cause| format!("endpoint {name}: {cause}")));
        }
        refusals
    }

    async fn try_exchange(&self, caller: &Caller, request: &HttpRequest) -> Result<Answer, String> {
        self.allowed.check(&request.url)?;
        let mut credentials =
            Credentials::read(&caller.rule.spec.endpoints[&request.endpoint], &caller.secrets()).await?;
        let exchange = Exchange {
            client: self.connections.client_with(&credentials.tls).await?,
            rate_limits: &self.rate_limits,
            server: format!("{} {}", caller.rule.name, request.server()),
        };
        let answer = timeout(request.timeout, self.authorize_and_send(&exchange, &mut credentials, request)).await;
        let mut answer = answer.map_err(|_| format!("no whole answer within {:.1?}", request.timeout))??;
        credentials.hide_in(&mut answer);
        Ok(answer)
    }

    async fn authorize_and_send(
        &self,
        exchange: &Exchange<'_>,
        credentials: &mut Credentials,
        request: &HttpRequest,
    ) -> Result<Answer, String> {
        let Some(oauth2) = credentials.oauth2.clone() else {
            return exchange.send(exchange.build(request, credentials), request.max_answer_bytes).await;
        };
        let token = self.tokens.get(exchange, &oauth2, &self.allowed).await;
        let token = token.map_err(|cause| format!("no token from its tokenUrl: {cause}"))?;
        credentials.add_bearer_token(token.clone());
        let answer = exchange.send(exchange.build(request, credentials), request.max_answer_bytes).await?;
        if answer.status == 401 {
            self.tokens.forget(&oauth2, &token);
        }
        Ok(answer)
    }
}

#[async_trait]
impl Transport for EndpointClient {
    async fn exchange(&self, caller: &Caller, request: &HttpRequest) -> Result<Answer, NoAnswer> {
        let started = Instant::now();
        let answer = self.try_exchange(caller, request).await.map_err(|cause| request.unanswered(cause))?;
        Ok(Answer { duration: started.elapsed(), ..answer })
    }
}

/// What one request shares with the request for its token.
struct Exchange<'a> {
    client: Client,
    rate_limits: &'a RateLimits,
    /// Whose callers a `Retry-After` holds back.
    server: String,
}

impl Exchange<'_> {
    fn build(&self, request: &HttpRequest, credentials: &Credentials) -> RequestBuilder {
        let method: Method = request.method.as_str().parse().expect("every method of a rule is one of HTTP's");
        let mut builder = self.client.request(method.clone(), request.url.clone());
        let own_headers = credentials.headers.iter().map(|(name, value)| (name, value));
        for (name, value) in request.headers.iter().chain(own_headers) {
            builder = builder.header(name, value);
        }
        match request.body.clone().filter(|body| !body.is_empty()) {
            Some(body) => builder.body(body),
            // Some servers refuse these without a length, which is not sent for an empty body.
            None if [Method::POST, Method::PUT, Method::PATCH].contains(&method) => builder.header(CONTENT_LENGTH, 0),
            None => builder,
        }
    }

    async fn send(&self, builder: RequestBuilder, max_bytes: usize) -> Result<Answer, String> {
        self.rate_limits.check(&self.server).map_err(|pause| format!("not sent, because the service {pause}"))?;
        let response = builder.send().await.map_err(|error| why_unreachable(&error))?;
        if let Some(pause) = RetryAfter::of(&response) {
            self.rate_limits.record(&self.server, pause);
        }
        read_answer(response, max_bytes).await
    }
}

fn why_unreachable(error: &reqwest::Error) -> String {
    let server = error.url().map_or("the service", Url::authority);
    if is_not_tls(error) {
        return format!("{server} does not speak TLS, so its url should start with http://");
    }
    format!("no answer from {server}: {}", root_cause(error))
}

async fn read_answer(mut response: Response, max_bytes: usize) -> Result<Answer, String> {
    let status = response.status().as_u16();
    let mut headers: BTreeMap<String, String> = BTreeMap::new();
    for name in response.headers().keys() {
        let values = response.headers().get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        headers.insert(name.to_string(), values.collect::<Vec<_>>().join(", "));
    }

    let mut body = Vec::new();
    let cut_off = |error| format!("its answer, with status {status}, was cut off: {}", root_cause(&error));
    while let Some(chunk) = response.chunk().await.map_err(cut_off)? {
        if body.len() + chunk.len() > max_bytes {
            return Err(format!(
                "its answer, with status {status}, is over the limit of {}",
                ByteSize(max_bytes as u64)
            ));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Answer { status, headers, body: String::from_utf8_lossy(&body).into_owned(), duration: Default::default() })
}
