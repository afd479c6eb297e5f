use std::{
    hash::{BuildHasher, RandomState},
    io::{self, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    ops::Range,
    sync::Arc,
    time::Duration,
};

use rustls::{ClientConfig, ClientConnection, StreamOwned};

use crate::{Error, error::cannot};

/// Below the ports that the kernel gives to outgoing connections, so that none takes ours during a restart.
const PORTS: Range<u16> = 15_000..30_000;

pub fn free_address() -> Result<SocketAddr, Error> {
    let random = RandomState::new();
    let port = |attempt| PORTS.start + (random.hash_one(attempt) % PORTS.len() as u64) as u16;
    let candidates: Vec<SocketAddr> = (0..100).map(|attempt| (Ipv4Addr::LOCALHOST, port(attempt)).into()).collect();
    TcpListener::bind(&*candidates).and_then(|free| free.local_addr()).map_err(cannot("listen on", "127.0.0.1"))
}

pub fn is_ready(address: SocketAddr, tls: &Arc<ClientConfig>) -> bool {
    let ask = || -> io::Result<bool> {
        let socket = TcpStream::connect(address)?;
        socket.set_read_timeout(Some(Duration::from_secs(3)))?;
        let connection = ClientConnection::new(tls.clone(), address.ip().into()).map_err(io::Error::other)?;
        let mut stream = StreamOwned::new(connection, socket);
        stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n")?;
        let mut start = *b"HTTP/1.0 ___";
        stream.read_exact(&mut start)?;
        Ok(start.ends_with(b" 200"))
    };
    ask().unwrap_or(false)
}
