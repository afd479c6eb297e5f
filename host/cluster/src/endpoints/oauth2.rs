//! Gets access tokens by OAuth's client-credentials flow, and keeps each until shortly before it expires.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use serde_json::Value;
use tokio::time::Instant;
use wasmcontroller_core::endpoint::{Answer, allow::AllowList, credentials::ClientCredentials};

use super::Exchange;
use crate::memo::ExpiringMemo;

/// No token is kept for longer, whatever its service says.
const MAX_LIFETIME: Duration = Duration::from_secs(3600);
/// A token is used for this part of its lifetime, so that it does not expire on its way.
const USABLE_PART: f64 = 0.9;
/// A refusal is kept for this long, so that many parents with one wrong secret do not get its account locked.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: usize = 64 << 10;
/// RFC 6749 has the id and the secret encoded before they go into the header.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// The errors of RFC 6749. Any other text is not shown, since it may quote the secret.
const ERROR_CODES: [&str; 6] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
];

pub struct Tokens(ExpiringMemo<ClientCredentials, Token>);

#[derive(Clone)]
struct Token {
    /// The error says why the service gave none.
    value: Result<String, String>,
    usable_until: Instant,
}

impl Default for Tokens {
    fn default() -> Self {
        Self(ExpiringMemo::new(MAX_LIFETIME))
    }
}

impl Tokens {
    pub(super) async fn get(
        &self,
        exchange: &Exchange<'_>,
        credentials: &ClientCredentials,
        allowed: &AllowList,
    ) -> Result<String, String> {
        let url: Url = credentials.token_url.parse().expect("the rule's check has parsed it");
        allowed.check(&url)?;
        let tokens = self.0.current();
        tokens.forget_if(credentials, |token| token.usable_until <= Instant::now());
        tokens.get(credentials, fetch(exchange, credentials, url)).await?.value
    }

    /// For a token that the service no longer accepts.
    pub fn forget(&self, credentials: &ClientCredentials, refused: &str) {
        self.0.current().forget_if(credentials, |token| token.value.as_deref() == Ok(refused));
    }
}

async fn fetch(exchange: &Exchange<'_>, credentials: &ClientCredentials, url: Url) -> Result<Token, String> {
    let ClientCredentials { client_id, client_secret, scopes, .. } = credentials;
    let scope = scopes.join(" ");
    let mut form = vec![("grant_type", "client_credentials")];
    form.extend((!scope.is_empty()).then_some(("scope", scope.as_str())));
    let post = || exchange.client.post(url.clone()).header("accept", "application/json");

    let encode = |text| utf8_percent_encode(text, ENCODED);
    let in_header = post().basic_auth(encode(client_id), Some(encode(client_secret))).form(&form);
    let mut answer = exchange.send(in_header, MAX_ANSWER_BYTES).await?;
    // Services differ in where they want the client's secret.
    if matches!(answer.status, 400 | 401) {
        form.extend([("client_id", client_id.as_str()), ("client_secret", client_secret.as_str())]);
        answer = exchange.send(post().form(&form), MAX_ANSWER_BYTES).await?;
    }
    let refused = |cause| Token { value: Err(cause), usable_until: Instant::now() + REFUSAL_LIFETIME };
    Ok(token_in(&answer).unwrap_or_else(refused))
}

fn token_in(answer: &Answer) -> Result<Token, String> {
    let document: Value = serde_json::from_str(&answer.body).unwrap_or_default();
    if answer.status != 200 {
        let code = ERROR_CODES.iter().find(|code| document["error"] == **code);
        let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
        return Err(format!("it answered with status {}{code}", answer.status));
    }
    let value = document["access_token"].as_str().filter(|token| !token.is_empty());
    let value = value.ok_or("its answer has no `access_token`")?.to_owned();
    // Some services send the number as text.
    let seconds = document["expires_in"].to_string().trim_matches('"').parse().ok();
    let lifetime = seconds.map_or(MAX_LIFETIME, Duration::from_secs).min(MAX_LIFETIME);
    Ok(Token { value: Ok(value), usable_until: Instant::now() + lifetime.mul_f64(USABLE_PART) })
}
