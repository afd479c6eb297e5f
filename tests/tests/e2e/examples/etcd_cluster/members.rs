//! Plays the kubelet: runs each Pod's command with a real etcd, on loopback.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::PathBuf,
    process::{Child, Command},
    thread,
};

use wasmcontroller_control_plane::{cache_dir, tools};
use wasmcontroller_tests::*;

use super::network::{CLIENT_PORT, Network, PEER_PORT};
use crate::examples::loopback;

pub fn pod(index: usize) -> Ref {
    POD.named(&format!("store-{index}"))
}

fn is_success(reply: &io::Result<Reply>) -> bool {
    reply.as_ref().is_ok_and(|reply| reply.code == 200)
}

pub struct Members<'a> {
    pub network: Network,
    test: &'a Test,
    processes: BTreeMap<usize, Child>,
}

impl<'a> Members<'a> {
    pub fn new(test: &'a Test) -> Self {
        Self { network: Network::start(test.namespace()), test, processes: BTreeMap::new() }
    }

    /// Runs the member's Pod afresh, restarts it whenever it exits, and reports it ready once its probe passes.
    #[track_caller]
    pub fn run(&mut self, index: usize) {
        self.stop(index);
        let test = self.test;
        let pod = test.wait_for(pod(index));
        let container = &pod["spec"]["containers"][0];
        let probe_path = container["readinessProbe"]["httpGet"]["path"].as_str().unwrap();
        let address = self.network.addresses().of(index, CLIENT_PORT);
        let probe = || {
            if !self.is_running(index) {
                self.spawn(index, container);
            }
            loopback::request(address, "GET", probe_path, &[], "")
        };
        test.eventually("etcd to pass its probe", probe, is_success).unwrap();
        test.patch_status(&pod, "{phase: Running, conditions: [{type: Ready, status: 'True'}]}");
    }

    /// Kills the process, and leaves the Pod's status as it is.
    pub fn stop(&mut self, index: usize) {
        if let Some(mut process) = self.processes.remove(&index) {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Calls a member's API, again and again until it succeeds: etcd refuses much during an election.
    #[track_caller]
    pub fn call(&self, index: usize, path: &str, body: Value) -> Value {
        let address = self.network.addresses().of(index, CLIENT_PORT);
        let call = || loopback::request(address, "POST", &format!("/v3/{path}"), &[], &body.to_string());
        self.test.eventually(path, call, is_success).unwrap().body
    }

    #[track_caller]
    pub fn list(&self) -> Vec<Value> {
        self.call(0, "cluster/member/list", json!({}))["members"].as_array().unwrap().clone()
    }

    /// Waits until etcd's own list is this. A member that has never started has no name there.
    #[track_caller]
    pub fn wait_for_list(&self, expected: &[&str]) {
        let describe = |member: &Value| {
            let name = member["name"].as_str().unwrap_or("unstarted");
            if member["isLearner"] == true { format!("{name} learner") } else { name.to_owned() }
        };
        let sorted = || {
            let mut list: Vec<_> = self.list().iter().map(describe).collect();
            list.sort();
            list
        };
        self.test.eventually(&format!("etcd to list {expected:?}"), sorted, |list| list == expected);
    }

    fn is_running(&mut self, index: usize) -> bool {
        self.processes.get_mut(&index).is_some_and(|process| process.try_wait().unwrap().is_none())
    }

    fn spawn(&mut self, index: usize, container: &Value) {
        let (test, addresses) = (self.test, self.network.addresses());
        let claim = test.wait_for(CLAIM.named(&pod(index).name));
        let volume = test.dir().join(claim["metadata"]["uid"].as_str().unwrap());
        let localize = |text: &Value| {
            let mut text = addresses.to_loopback(text.as_str().unwrap());
            for port in [CLIENT_PORT, PEER_PORT] {
                text = text.replace(&format!("0.0.0.0:{port}"), &addresses.of(index, port).to_string());
            }
            assert!(!text.contains("0.0.0.0") && !text.contains(".svc"), "{text} is not on loopback");
            text.replace("=/data/", &format!("={}/", volume.display()))
        };

        let mut etcd = Command::new(tools::kubernetes(&cache_dir().unwrap(), "etcd").unwrap());
        etcd.args(container["command"].as_array().unwrap()[1..].iter().map(localize)).arg("--unsafe-no-fsync");
        let variables = test.get(CONFIG_MAP.named(container["envFrom"][0]["configMapRef"]["name"].as_str().unwrap()));
        etcd.env_clear()
            .envs(variables["data"].as_object().unwrap().iter().map(|(name, value)| (name, localize(value))));
        etcd.stderr(File::create(self.log(index)).unwrap());
        self.processes.insert(index, test.control_plane().process_group().spawn(&mut etcd).unwrap());
    }

    fn log(&self, index: usize) -> PathBuf {
        self.test.dir().join(format!("etcd-{index}.log"))
    }
}

impl Drop for Members<'_> {
    fn drop(&mut self) {
        while let Some(&index) = self.processes.keys().next() {
            self.stop(index);
            if thread::panicking() {
                eprintln!("The log of etcd {index}:\n{}", fs::read_to_string(self.log(index)).unwrap_or_default());
            }
        }
    }
}
