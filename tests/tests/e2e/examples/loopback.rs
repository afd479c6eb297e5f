//! Plain HTTP to a program that a test has started.

use std::{
    io::{self, Read, Write},
    net::{SocketAddr, TcpStream},
    time::Duration,
};

use wasmcontroller_tests::{Reply, Value};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Fails if there is no answer. It speaks HTTP/1.0, so that the body is not chunked.
pub fn request(to: SocketAddr, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> io::Result<Reply> {
    let mut message = format!("{method} {path} HTTP/1.0\r\nHost: {to}\r\nContent-Type: application/json\r\n");
    for (name, value) in headers {
        message += &format!("{name}: {value}\r\n");
    }
    message += &format!("Content-Length: {}\r\n\r\n{body}", body.len());

    let mut stream = TcpStream::connect(to)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(message.as_bytes())?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;

    let (head, body) = answer.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    let code = head.split(' ').nth(1).and_then(|code| code.parse().ok()).ok_or(io::ErrorKind::InvalidData)?;
    Ok(Reply { code, body: serde_json::from_str(body).unwrap_or_else(|_| Value::from(body)) })
}
