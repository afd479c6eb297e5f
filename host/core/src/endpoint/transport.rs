//! The way to real services, and the view of it that a preview gets.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Answer, Endpoints, NoAnswer, credentials::Secrets, request::HttpRequest};
use crate::{
    k8s::{kind::Address, reader::ObjectReader},
    rule::resolved::ResolvedRule,
};

/// An HTTP client.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Adds the endpoint's credentials, sends the request if its host is allowed, and reads the answer.
    async fn exchange(&self, caller: &Caller, request: &HttpRequest) -> Result<Answer, NoAnswer>;
}

/// For whom a request is made.
pub struct Caller {
    pub rule: Arc<ResolvedRule>,
    pub parent: Address,
    /// Reads the Secrets and ConfigMaps that the rule's endpoints name.
    pub objects: Arc<dyn ObjectReader>,
}

impl Caller {
    pub fn secrets(&self) -> Secrets<'_> {
        Secrets { reader: &*self.objects, host_namespace: &self.rule.host_namespace, parent: &self.parent }
    }
}

/// Reads for real, and sends no request. It is all that `diff`, `render` and the delete guard are given.
pub struct ReadOnly {
    pub transport: Arc<dyn Transport>,
    pub caller: Caller,
}

#[async_trait]
impl Endpoints for ReadOnly {
    async fn read(&self, request: &HttpRequest) -> Result<Answer, NoAnswer> {
        self.transport.exchange(&self.caller, request).await
    }
}
