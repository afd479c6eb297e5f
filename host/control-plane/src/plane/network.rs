//! Finds a free port for the API server, and asks the server whether it is ready.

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

/// These are below the kernel's ephemeral ports, so no outgoing connection takes the API server's port while it
/// restarts.
const PORTS: Range<u16> = 15_000..30_000;
const PORTS_TO_TRY: u32 = 100;

/// A loopback address with a random port that is free now. Another process may still take it before it is used.
pub fn free_address() -> Result<SocketAddr, Error> {
    let random = RandomState::new();
    let mut candidates = Vec::new();
    for attempt in 0..PORTS_TO_TRY {
        let offset = random.hash_one(attempt) % PORTS.len() as u64;
        candidates.push(SocketAddr::from((Ipv4Addr::LOCALHOST, PORTS.start + offset as u16)));
    }
    // `bind` takes the first address that it can.
    let listener = TcpListener::bind(&*candidates);
    listener.and_then(|listener| listener.local_addr()).map_err(cannot("listen on", "127.0.0.1"))
}

/// Whether `/readyz` answers 200.
pub fn is_ready(address: SocketAddr, tls: &Arc<ClientConfig>) -> bool {
    get_readyz(address, tls).is_ok_and(|status_line| status_line.ends_with(b" 200"))
}

/// Returns the response's first line, as far as the status code.
fn get_readyz(address: SocketAddr, tls: &Arc<ClientConfig>) -> io::Result<Vec<u8>> {
    let socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(Duration::from_secs(3)))?;
    let connection = ClientConnection::new(tls.clone(), address.ip().into()).map_err(io::Error::other)?;
    let mut stream = StreamOwned::new(connection, socket);
    stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n")?;
    let mut status_line = vec![0; "HTTP/1.0 200".len()];
    stream.read_exact(&mut status_line)?;
    Ok(status_line)
}
