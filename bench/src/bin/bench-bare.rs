//! The bare host: the host's requests and hook calls, without its decisions. It shows what those alone cost.
//!
//! It lists and watches each kind, and calls the hook in a fresh instance. It applies each child whose hash has changed,
//! with the marks that the host stores, and then shows the hook its own writes. It does not plan, check a response, look
//! for drift or log. Of a child's event it reads only the version, as any controller must to tell its own writes from
//! those of others.
//!
//! Its argument is the module's file. It prints a line once it has synced the parents of its first list.

use std::{
    collections::HashMap,
    env, fs,
    pin::pin,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use futures::{
    AsyncBufReadExt, Stream, StreamExt, TryStreamExt,
    channel::mpsc::{self, UnboundedSender},
    future::{try_join, try_join_all, try_join3},
    stream,
};
use http::{Request, header::CONTENT_TYPE};
use kube::{Client, Config};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use wasmcontroller_bench::{BARE_HOST_HAS_SYNCED, CONCURRENCY, GROUP, LABEL, NAMESPACE, kube_client, module};
use wasmcontroller_control_plane::cache_dir;
use wasmcontroller_core::{
    digest::hash_annotation,
    hook::call::{Call, Hook, HookName, LookupError, NoLookups},
    k8s::{kind::Kind, object::Object},
    marks::{self, Origin, ParentLink},
};
use wasmcontroller_sandbox::{HostBinary, Sandbox};

struct Bare {
    client: Client,
    hook: Arc<dyn Hook>,
    /// In the order in which the hook returns them.
    child_kinds: [Arc<Kind>; 3],
    /// By the parent's name, which is theirs too.
    children: Mutex<HashMap<String, [Child; 3]>>,
}

/// As the API server last returned it, if it exists.
type Child = Option<Object>;

/// The changes to a list since `version`.
struct Watch {
    client: Client,
    list_url: String,
    version: String,
}

#[derive(Deserialize)]
struct Event<T> {
    object: T,
}

#[tokio::main]
async fn main() -> Result<()> {
    let file = env::args().nth(1).context("name the module's file")?;
    let host_binary = HostBinary::At(env::current_exe()?.with_file_name("wasmcontroller"));
    let sites = Kind::new(&format!("{GROUP}/v1"), "Site", "sites", true);
    let bare = Arc::new(Bare {
        client: kube_client(&Config::infer().await?)?,
        hook: Sandbox::new(&cache_dir()?, host_binary)?.load(module(&file, fs::read(&file)?)).await?,
        child_kinds: [
            Kind::config_map(),
            Kind::new("apps/v1", "Deployment", "deployments", true),
            Kind::new("v1", "Service", "services", true),
        ],
        children: Mutex::default(),
    });

    let list_children = try_join_all((0..3).map(|index| bare.list_and_watch_children(index)));
    let ((parents, watch_of_parents), watches_of_children) =
        try_join(bare.list_and_watch(&sites, ""), list_children).await?;
    let read_versions =
        |watch: Watch| async { tokio::spawn(watch.for_each_event(|it| version_of(it).map(drop))).await? };
    let read_child_events = try_join_all(watches_of_children.into_iter().map(read_versions));

    // The API server ends a watch that is not read, so its events are queued while the syncs run.
    let (queue, edited) = mpsc::unbounded();
    let sync = async {
        bare.sync_all(stream::iter(parents)).await?;
        println!("{BARE_HOST_HAS_SYNCED}");
        bare.sync_all(edited).await
    };
    let queue_edits = watch_of_parents.for_each_event(|event| queue_if_edited(&sites, event, &queue));
    try_join3(queue_edits, read_child_events, sync).await.map(drop)
}

impl Watch {
    /// The API server ends a watch that falls behind, as one may while other contenders have their turns. It is resumed.
    async fn for_each_event(mut self, handle: impl Fn(&str) -> Result<()>) -> Result<()> {
        loop {
            let request = Request::get(format!("{}&watch=true&resourceVersion={}", self.list_url, self.version));
            let mut lines = pin!(self.client.request_stream(request.body(Vec::new())?).await?.lines());
            let mut last_event = None;
            while let Some(event) = lines.try_next().await? {
                handle(&event)?;
                last_event = Some(event);
            }
            if let Some(event) = last_event {
                self.version = version_of(&event)?.to_owned();
            }
        }
    }
}

fn queue_if_edited(sites: &Arc<Kind>, event: &str, queue: &UnboundedSender<Object>) -> Result<()> {
    let parent = serde_json::from_str::<Event<&RawValue>>(event)?.object;
    if is_edited(parent)? {
        queue.unbounded_send(Object::parse(sites, parent.get())?)?;
    }
    Ok(())
}

fn version_of(event: &str) -> Result<&str> {
    #[derive(Deserialize)]
    struct Versioned<'a> {
        #[serde(borrow)]
        metadata: Version<'a>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Version<'a> {
        resource_version: &'a str,
    }
    let Versioned { metadata } = serde_json::from_str::<Event<Versioned<'_>>>(event)?.object;
    ensure!(!metadata.resource_version.is_empty(), "an event has no resourceVersion");
    Ok(metadata.resource_version)
}

fn is_edited(parent: &RawValue) -> Result<bool> {
    #[derive(Deserialize)]
    struct Parent {
        metadata: Generation,
        status: Option<Generation>,
    }
    #[derive(Deserialize)]
    struct Generation {
        #[serde(alias = "observedGeneration")]
        generation: i64,
    }
    let Parent { metadata, status } = serde_json::from_str(parent.get())?;
    Ok(status.is_none_or(|observed| observed.generation != metadata.generation))
}

fn collection(kind: &Kind) -> String {
    let root = if kind.group().is_empty() { "api" } else { "apis" };
    format!("/{root}/{}/namespaces/{NAMESPACE}/{}", kind.api_version, kind.plural)
}

impl Bare {
    /// Returns a current list, and the events from then on.
    async fn list_and_watch(&self, kind: &Arc<Kind>, label: &str) -> Result<(Vec<Object>, Watch)> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: kube::core::ListMeta,
            #[serde(borrow)]
            items: Vec<&'a RawValue>,
        }
        let url = format!("{}?labelSelector={label}", collection(kind));
        let text = self.client.request_text(Request::get(&url).body(Vec::new())?).await?;
        let List { metadata, items } = serde_json::from_str(&text)?;
        let objects = items.iter().map(|item| Object::parse(kind, item.get())).collect::<Result<_, _>>()?;
        let version = metadata.resource_version.unwrap_or_default();
        Ok((objects, Watch { client: self.client.clone(), list_url: url, version }))
    }

    /// Keeps the children of one kind, and returns their events from then on.
    async fn list_and_watch_children(&self, index: usize) -> Result<Watch> {
        let (objects, watch) = self.list_and_watch(&self.child_kinds[index], LABEL).await?;
        let mut children = self.children.lock().unwrap();
        for object in objects {
            let name = object.address.name.clone();
            children.entry(name).or_default()[index] = Some(object);
        }
        Ok(watch)
    }

    async fn sync_all(self: &Arc<Self>, parents: impl Stream<Item = Object>) -> Result<()> {
        let sync = async |parent| tokio::spawn(self.clone().sync(parent)).await?;
        parents.map(Ok).try_for_each_concurrent(usize::from(CONCURRENCY), sync).await
    }

    async fn sync(self: Arc<Self>, parent: Object) -> Result<()> {
        #[derive(Deserialize)]
        struct Response<'a> {
            #[serde(borrow)]
            children: [&'a RawValue; 3],
            status: Value,
        }
        let name = &parent.address.name;
        let mut children = self.children.lock().unwrap().remove(name).unwrap_or_default();
        let response = self.call(&parent, &children).await?;
        let Response { children: wanted, mut status } = serde_json::from_str(&response)?;
        let write = |index: usize, child| self.write(&parent, &self.child_kinds[index], wanted[index], child);
        let [config_map, deployment, service] = &mut children;
        write(0, config_map).await?;
        try_join(write(1, deployment), write(2, service)).await?;

        if is_edited(parent.json())? {
            let kind = &parent.address.kind;
            status["observedGeneration"] = parent.meta.generation.into();
            let body = json!({"apiVersion": kind.api_version, "kind": kind.kind, "status": status});
            let updated = self.apply(kind, &format!("{name}/status"), &body).await?;
            self.call(&updated, &children).await?;
        }
        self.children.lock().unwrap().insert(name.clone(), children);
        Ok(())
    }

    async fn call(&self, parent: &Object, children: &[Child; 3]) -> Result<String> {
        let of_kind = |(kind, child): (&Arc<Kind>, &Child)| match child {
            Some(stored) => format!(r#""{kind}":{{"{}":{}}}"#, stored.address.name, stored.json()),
            None => format!(r#""{kind}":{{}}"#),
        };
        let children = self.child_kinds.iter().zip(children).map(of_kind).collect::<Vec<_>>().join(",");
        let request =
            format!(r#"{{"parent":{},"children":{{{children}}},"config":{{}},"finalizing":false}}"#, parent.json());
        let call = Call { hook: HookName::Sync, request, now: 0, seed: Default::default(), memory: Default::default() };
        let no_lookups = Arc::new(NoLookups(LookupError::Undeclared("the job has no lookups".into())));
        Ok(self.hook.call(&call, no_lookups).await.result?)
    }

    async fn write(&self, parent: &Object, kind: &Arc<Kind>, wanted: &RawValue, child: &mut Child) -> Result<()> {
        let hash = hash_annotation(serde_json::from_str(wanted.get())?);
        if child.as_ref().and_then(|stored| stored.annotation(marks::HASH_ANNOTATION)) == Some(&hash) {
            return Ok(());
        }
        let mut body: Value = serde_json::from_str(wanted.get())?;
        body["metadata"]["labels"][marks::MANAGED_BY_LABEL] = "site".into();
        body["metadata"]["annotations"] = json!({
            marks::HASH_ANNOTATION: hash,
            marks::PARENT_ANNOTATION: ParentLink::to(parent).annotation(),
            marks::ORIGIN_ANNOTATION: Origin::new("wasmcontroller", &parent.address).annotation(),
        });
        body["metadata"]["ownerReferences"] = json!([{
            "apiVersion": parent.address.kind.api_version,
            "kind": parent.address.kind.kind,
            "name": parent.address.name,
            "uid": parent.meta.uid,
            "controller": true,
            "blockOwnerDeletion": true,
        }]);
        *child = Some(self.apply(kind, &parent.address.name, &body).await?);
        Ok(())
    }

    async fn apply(&self, kind: &Arc<Kind>, path: &str, body: &Value) -> Result<Object> {
        let url = format!("{}/{path}?fieldManager=bench&force=true&fieldValidation=Ignore", collection(kind));
        let request = Request::patch(url).header(CONTENT_TYPE, "application/apply-patch+yaml");
        let reply = self.client.request_text(request.body(serde_json::to_vec(body)?)?).await?;
        Ok(Object::parse(kind, &reply)?)
    }
}
