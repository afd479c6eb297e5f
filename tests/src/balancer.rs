//! Stands in for the Service in front of the hosts' webhooks, since there is no kube-proxy.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};

use crate::{Host, transport::RUNTIME};

/// Each new connection goes to the next host in turn. As with a Service, one that is open stays where it is.
pub struct Balancer {
    address: SocketAddr,
    hosts: Arc<Mutex<Vec<SocketAddr>>>,
    task: JoinHandle<()>,
}

impl Balancer {
    pub fn start() -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let (address, hosts) = (listener.local_addr().unwrap(), Arc::<Mutex<Vec<SocketAddr>>>::default());
        let current = hosts.clone();
        let task = RUNTIME.spawn(async move {
            for turn in 0.. {
                let Ok((mut client, _)) = listener.accept().await else { continue };
                let hosts = current.lock().clone();
                let Some(host) = hosts.get(turn % hosts.len().max(1)).copied() else { continue };
                tokio::spawn(async move {
                    let mut server = TcpStream::connect(host).await?;
                    client.set_nodelay(true)?;
                    server.set_nodelay(true)?;
                    copy_bidirectional(&mut client, &mut server).await
                });
            }
        });
        Self { address, hosts, task }
    }

    /// For a host behind this.
    pub fn flags(&self) -> [String; 3] {
        [
            "--listen=127.0.0.1:0".into(),
            "--webhook-listen=127.0.0.1:0".into(),
            format!("--webhook-url=https://{}", self.address),
        ]
    }

    /// Waits until each of them is ready, and then sends new connections only to these.
    #[track_caller]
    pub fn send_to(&self, hosts: &[&Host]) {
        for host in hosts {
            crate::eventually("the host to be ready", || host.http_get("/readyz").0, |code| *code == 200);
        }
        *self.hosts.lock() = hosts.iter().map(|host| host.webhook_address()).collect();
    }
}

impl Drop for Balancer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Host {
    #[track_caller]
    pub fn webhook_address(&self) -> SocketAddr {
        self.wait_for_log("answering the API server on").rsplit(' ').next().unwrap().trim().parse().unwrap()
    }
}
