//! Hands the controller to the host after each save, building it first if it is compiled.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use tokio::{sync::watch, time::sleep};
use wasmcontroller_bundle::{Definition, Snapshot, Source};
use wasmcontroller_control_plane::Tether;

use super::stamps::Stamps;
use crate::toolchain::{self, Project};

/// Files are read once they have not changed for this long.
const POLL: Duration = Duration::from_millis(150);

pub struct Reloader<'a> {
    controller: &'a Path,
    controllers_dir: Option<PathBuf>,
    tether: &'a Tether,
    host: watch::Sender<Arc<Snapshot>>,
    /// The module that a build writes, which is no cause for another.
    output: Option<PathBuf>,
    /// A `file:` module.
    outside: Option<PathBuf>,
    loaded: Stamps,
}

impl<'a> Reloader<'a> {
    pub fn new(
        controller: &'a Path,
        controllers_dir: Option<PathBuf>,
        tether: &'a Tether,
        host: watch::Sender<Arc<Snapshot>>,
    ) -> Self {
        Self { controller, controllers_dir, tether, host, output: None, outside: None, loaded: Stamps::default() }
    }

    /// Never returns.
    pub async fn follow(&mut self) {
        let mut seen = self.loaded.clone();
        loop {
            sleep(POLL).await;
            let earlier = std::mem::replace(&mut seen, self.stamps());
            if let Some(path) = seen.first_difference(&self.loaded).filter(|_| seen == earlier) {
                tracing::info!(
                    "{} changed",
                    path.strip_prefix(self.controller.join(""))
                        .ok()
                        .filter(|it| *it != Path::new(""))
                        .unwrap_or(path)
                        .display()
                );
                self.load().await;
            }
        }
    }

    /// After a failure, the host runs on with what it has.
    pub async fn load(&mut self) -> Option<Definition> {
        let outcome = self.try_load().await;
        if let Err(error) = &outcome {
            let is_running = !self.host.borrow().entries.is_empty();
            let next = if is_running { "the last revision that loaded runs on" } else { "save again to retry" };
            tracing::error!("{error:#}; {next}");
        }
        outcome.ok()
    }

    async fn try_load(&mut self) -> Result<Definition> {
        let project = Project::read(self.controller).ok();
        self.output = project.filter(toolchain::needs_building).map(|project| project.default_output());
        let module =
            Source::from_path(self.controller).and_then(|source| source.define()).map(|it| it.rule.module.clone());
        self.outside = module.ok().and_then(|it| Some(self.controllers_dir.as_ref()?.join(it.strip_prefix("file:")?)));
        // Taken first, so that a save during the build brings another.
        self.loaded = self.stamps();
        if self.output.is_some() {
            self.build().await?;
        }
        let source = Source::from_path(self.controller)?;
        let definition = source.define()?;
        let mut snapshot = Snapshot::default();
        snapshot.entries.insert(definition.name.clone(), Ok(source));
        self.host.send_replace(Arc::new(snapshot));
        Ok(definition)
    }

    /// In a process on the tether, so that the compiler stops when we do.
    async fn build(&self) -> Result<()> {
        tracing::info!("building");
        let mut command = Command::new(env::current_exe()?);
        let mut build = self.tether.spawn(command.args(["build", "--"]).arg(self.controller).stdout(Stdio::null()))?;
        let status = tokio::task::spawn_blocking(move || build.wait()).await??;
        ensure!(status.success(), "the build failed");
        Ok(())
    }

    fn stamps(&self) -> Stamps {
        Stamps::of([self.controller].into_iter().chain(self.outside.as_deref()), self.output.as_deref())
    }
}
