//! The address in `--listen` and `--webhook-listen`.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use anyhow::Context;
use tokio::net::{TcpListener, TcpSocket};

const BACKLOG: u32 = 1024;

#[derive(Clone, Copy)]
pub enum ListenAddress {
    /// `:PORT`, which means every interface, as it does for other controllers.
    AnyOnPort(u16),
    Exact(SocketAddr),
}

impl FromStr for ListenAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address = match text.strip_prefix(':') {
            Some(port) => port.parse().ok().map(Self::AnyOnPort),
            None => text.replace("localhost", "127.0.0.1").parse().ok().map(Self::Exact),
        };
        address.ok_or("write an IP address and a port, such as 127.0.0.1:8080 or [::1]:8080, or only :8080")
    }
}

impl ListenAddress {
    pub fn bind(self) -> anyhow::Result<TcpListener> {
        self.bind_and_log("listening")
    }

    pub fn bind_for_webhooks(self) -> anyhow::Result<TcpListener> {
        self.bind_and_log("answering the API server")
    }

    fn bind_and_log(self, purpose: &str) -> anyhow::Result<TcpListener> {
        let address = match self {
            Self::Exact(address) => address,
            Self::AnyOnPort(port) if has_ipv6() => (Ipv6Addr::UNSPECIFIED, port).into(),
            Self::AnyOnPort(port) => (Ipv4Addr::UNSPECIFIED, port).into(),
        };
        let listener = listen(address).with_context(|| format!("cannot listen on {address}"))?;
        tracing::info!("{purpose} on {}", listener.local_addr()?);
        Ok(listener)
    }
}

/// A kernel can be built or started without IPv6.
fn has_ipv6() -> bool {
    TcpSocket::new_v6().is_ok()
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv6() { TcpSocket::new_v6()? } else { TcpSocket::new_v4()? };
    if address.is_ipv6() {
        // Makes `[::]` accept IPv4 too, whatever the system's default is.
        rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
    }
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
