//! Reads a list one page at a time, and keeps each page small.
//!
//! The API server limits a page by its number of objects, and 250 Secrets can take 350 MB. So a page that turns out too
//! large is abandoned, and asked for again with fewer objects.

use std::sync::Arc;

use http::{Request, header};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::io::AsyncReadExt;
use wasmcontroller_core::k8s::{
    kind::Kind,
    object::Object,
    reader::{Query, json_bytes},
};

use super::{Api, ApiError, JSON, NoAnswer, PAGE_SIZE, Url, parse, with_timeout};

const PAGE_BYTES: u64 = 16 << 20;
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// How much of each object a list returns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Whole,
    Metadata,
}

pub(crate) struct Pages<'a> {
    api: &'a Api,
    kind: &'a Arc<Kind>,
    collection: Url,
    accept: &'static str,
    objects_per_page: u32,
    /// Empty before the first page, and `None` after the last.
    continue_token: Option<String>,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Value,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Api {
    pub(crate) fn pages<'a>(
        &'a self,
        kind: &'a Arc<Kind>,
        namespace: Option<&str>,
        label_selector: &str,
        detail: Detail,
    ) -> Pages<'a> {
        Pages {
            api: self,
            kind,
            collection: Url::collection(kind, namespace).with("labelSelector", label_selector),
            accept: if detail == Detail::Metadata { METADATA_LIST } else { JSON },
            objects_per_page: PAGE_SIZE,
            continue_token: Some(String::new()),
        }
    }

    pub(crate) fn pages_of<'a>(&'a self, query: &'a Query) -> Pages<'a> {
        self.pages(&query.kind, query.namespace.as_deref(), &query.selector.to_string(), Detail::Whole)
    }

    /// Reads every page of a list.
    pub(crate) async fn list(
        &self,
        kind: &Arc<Kind>,
        namespace: Option<&str>,
        label_selector: &str,
        detail: Detail,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        Ok(self.pages(kind, namespace, label_selector, detail).all_within(usize::MAX).await?.unwrap_or_default())
    }
}

impl Pages<'_> {
    /// Every object, or `None` as soon as their JSON is over `max_bytes`.
    pub async fn all_within(mut self, max_bytes: usize) -> Result<Option<Vec<Arc<Object>>>, ApiError> {
        let (mut objects, mut bytes) = (Vec::new(), 0);
        while let Some(page) = self.next().await? {
            bytes += json_bytes(&page);
            if bytes > max_bytes {
                return Ok(None);
            }
            self.api.check_listed_size(bytes)?;
            objects.extend(page);
        }
        Ok(Some(objects))
    }

    /// `None` after the last page.
    pub async fn next(&mut self) -> Result<Option<Vec<Arc<Object>>>, ApiError> {
        let Some(token) = self.continue_token.take() else { return Ok(None) };
        let body = loop {
            match self.read_page(&token).await? {
                Some(body) => break body,
                None => self.objects_per_page = self.objects_per_page.div_ceil(6),
            }
        };
        if (body.len() as u64) < PAGE_BYTES / 8 {
            self.objects_per_page = PAGE_SIZE.min(2 * self.objects_per_page);
        }
        let page: Page<'_> = serde_json::from_slice(&body)?;
        self.continue_token = page.metadata["continue"].as_str().filter(|token| !token.is_empty()).map(str::to_owned);
        page.items
            .unwrap_or_default()
            .into_iter()
            .map(|item| parse(self.kind, item.get()))
            .collect::<Result<_, _>>()
            .map(Some)
    }

    /// `None` if the page is too large. A page of one object never is, and nor is that of a server which ignores limits.
    async fn read_page(&self, token: &str) -> Result<Option<Vec<u8>>, ApiError> {
        self.api.keep_to_rate_limit().await;
        let max_bytes = if self.objects_per_page > 1 { PAGE_BYTES } else { u64::MAX };
        let mut url = self.collection.clone().with("limit", &self.objects_per_page.to_string());
        if !token.is_empty() {
            url = url.with("continue", token);
        }
        let request = Request::get(url.as_str()).header(header::ACCEPT, self.accept).body(Vec::new());
        let request = request.map_err(|error| NoAnswer::BuildRequest(Arc::new(error)))?;
        let body = with_timeout(async {
            let mut body = Vec::new();
            let stream = self.api.client.request_stream(request).await?;
            stream.take(max_bytes).read_to_end(&mut body).await.map_err(kube::Error::ReadEvents)?;
            Ok(body)
        });
        Ok(Some(body.await?).filter(|body| (body.len() as u64) < max_bytes))
    }
}
