//! The floor: lists the parents, sends each one's four applies in their cheapest form, and watches nothing.

use futures::{StreamExt, TryStreamExt, stream};
use kube::{Client, api::ListParams};
use wasmcontroller_bench::{CONCURRENCY, Writer};

#[tokio::main]
async fn main() -> kube::Result<()> {
    let mut writer = Writer::new(&Client::try_default().await?);
    writer.apply = writer.apply.validation_ignore();
    let sites = writer.sites.list(&ListParams::default()).await?;
    stream::iter(&sites).map(Ok).try_for_each_concurrent(usize::from(CONCURRENCY), |site| writer.write(site)).await?;
    // The benchmark reads a contender's memory from the living process.
    std::future::pending().await
}
