//! The host's CPU for one parent with many children. The host is running already, so its start hides nothing.

use anyhow::Result;
use wasmcontroller_bench::GROUP;

use crate::{
    contender::{self, Rule},
    kit::Kit,
    stage::{Stage, parent_name},
};

const HOOK: &str = include_str!("../../controllers/js/many.js");

pub async fn run(kit: &Kit, [fewer, more]: [usize; 2]) -> Result<[f64; 2]> {
    let mut stage = Stage::start(&kit.cache).await?;
    stage.install_crd(GROUP).await?;
    Rule::script(HOOK).install(&stage)?;
    let mut host = contender::start_host(&stage, &[])?;

    // The first parent only opens the connections and warms the pool.
    let mut seconds = [0.0; 3];
    for (index, children) in [fewer, fewer, more].into_iter().enumerate() {
        let (before, created) = (host.cpu_seconds()?, stage.audit.tally()?.created + children);
        stage.create_parents(GROUP, [parent_name(index)].into_iter(), children.try_into()?).await?;
        stage.until(&mut host, |sent| sent.created >= created && sent.parents_with_status.len() > index).await?;
        stage.until_at_rest(&mut host).await?;
        seconds[index] = host.cpu_seconds()? - before;
    }
    eprintln!("{seconds:.3?}");
    Ok([seconds[1], seconds[2]])
}
