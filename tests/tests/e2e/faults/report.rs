//! What a run counts and prints, and the evidence that it keeps if it fails.

use std::{
    fmt::Display,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    thread,
    time::SystemTime,
};

use super::{
    Run,
    churn::Change,
    injection::{LastingFault, OneOffFault},
    model::Claim,
    replicas::Move,
};

/// Something that a run counts. The invariants prove little about what never happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occurrence {
    /// One that ended with every invariant holding.
    Episode,
    OneOff(OneOffFault),
    Move(Move),
    /// A replica changed an object that another had changed before it.
    AnotherReplicaWrote,
    CutOffDuringRestore,
    Lasting(LastingFault),
    RequestMet(LastingFault),
    /// A `Recreate` child stayed while its replacement was refused.
    ReplacementRefused(LastingFault),
    /// A change that took effect.
    Change(Change),
    /// A parent was created under the name of one that had been deleted.
    ParentRecreated,
    /// An orphan had its uid when the cluster settled.
    OrphanKept,
    /// The same, where no child of the parent had an owner reference.
    OrphanOfOnlySecretsKept,
    UidKept(Claim),
    LaterWaveWaited,
    /// A rollout was reverted while its children were being replaced one straight after another.
    RevertedWhileMoving,
    /// A rollout was reverted while it waited for a child to be ready.
    RevertedWhileWaiting,
    HostCreatedAnObject,
    HostUpdatedAnObject,
    HostDeletedAnObject,
    /// A request to the service, by its method.
    HostSent(&'static str),
}

impl Occurrence {
    pub const METHODS: [&str; 3] = ["POST", "PUT", "DELETE"];

    /// A short run restores etcd only once, with the hosts cut off or not, so it cannot be asked for both.
    fn required() -> Vec<Self> {
        use LastingFault::{
            AdmissionPolicy, ExpiredWatches, LostAnswers, LostReplies, Quota, ServerErrors, TooManyRequests,
        };
        let mut all = vec![
            Self::AnotherReplicaWrote,
            Self::ParentRecreated,
            Self::OrphanKept,
            Self::OrphanOfOnlySecretsKept,
            Self::LaterWaveWaited,
            Self::RevertedWhileMoving,
            Self::RevertedWhileWaiting,
            Self::HostCreatedAnObject,
            Self::HostUpdatedAnObject,
            Self::HostDeletedAnObject,
        ];
        all.extend(OneOffFault::ALL.map(Self::OneOff));
        all.extend(LastingFault::ALL.map(Self::Lasting));
        all.extend([TooManyRequests, ServerErrors, LostReplies, ExpiredWatches, LostAnswers].map(Self::RequestMet));
        all.extend([Quota, AdmissionPolicy].map(Self::RequestMet));
        all.extend([Quota, AdmissionPolicy].map(Self::ReplacementRefused));
        all.extend(Change::WEIGHTS.map(|(change, _)| Self::Change(change)));
        all.extend([Claim::Adopted, Claim::Reclaimed].map(Self::UidKept));
        all.extend(Self::METHODS.map(Self::HostSent));
        all
    }
}

impl Run<'_> {
    pub(super) fn count(&mut self, occurrence: Occurrence, times: usize) {
        *self.counts.entry(occurrence).or_default() += times;
    }

    pub(super) fn never_occurred(&self) -> Vec<Occurrence> {
        let mut missing = Occurrence::required();
        missing.extend(Move::ALL.map(Occurrence::Move).into_iter().filter(|_| self.is_sharded));
        missing.retain(|occurrence| self.counts.get(occurrence).is_none_or(|times| *times == 0));
        missing
    }

    /// Logs what the run did, which the audit log leaves out. The time is UTC, as in the other logs.
    pub(super) fn note(&self, what: impl Display) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
        let (hours, minutes, seconds) = (now.as_secs() / 3600 % 24, now.as_secs() / 60 % 60, now.as_secs() % 60);
        let mut log = File::options().create(true).append(true).open(self.test.dir().join("run.log")).unwrap();
        writeln!(log, "{hours:02}:{minutes:02}:{seconds:02}.{:03} {what}", now.subsec_millis()).unwrap();
    }

    /// Copies the logs out of the control plane's folder, which is about to be removed, and lists the objects.
    fn keep_evidence(&self) -> io::Result<PathBuf> {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!(
            "faults-{}{}",
            if self.is_sharded { "sharded-" } else { "" },
            self.seed
        ));
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        let plane = self.test.control_plane();
        for entry in fs::read_dir(self.test.dir())?.chain(fs::read_dir(plane.process_group().dir())?) {
            let entry = entry?;
            if entry.path().extension().is_some_and(|extension| extension == "log") {
                fs::copy(entry.path(), folder.join(entry.file_name()))?;
            }
        }
        let kinds =
            "widgets,clusterwidgets,configmaps,secrets,serviceaccounts,roles,controllerrevisions,servers,configs";
        let mut kubectl = plane.kubectl().map_err(io::Error::other)?;
        kubectl.args(["get", kinds, "--namespace", self.test.namespace(), "--show-managed-fields", "--output=json"]);
        kubectl.stdout(File::create(folder.join("objects.json"))?).status()?;
        Ok(folder)
    }
}

impl Drop for Run<'_> {
    /// The lines that start with `count` can be added up over several runs, failed ones included.
    fn drop(&mut self) {
        for (occurrence, times) in &self.counts {
            eprintln!("count {times:>6} {occurrence:?}");
        }
        if thread::panicking() {
            match self.keep_evidence() {
                Ok(folder) => eprintln!("seed {} failed. Its logs and objects are in {}", self.seed, folder.display()),
                Err(error) => eprintln!("seed {} failed, and its logs could not be kept: {error}", self.seed),
            }
        }
    }
}
