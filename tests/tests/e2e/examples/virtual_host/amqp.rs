//! Just enough of AMQP 0-9-1 to log in, as an application would.

use std::{
    io::{self, Read, Write},
    net::TcpStream,
    time::Duration,
};

const METHOD_FRAME: u8 = 1;
const FRAME_END: u8 = 0xce;
const CONNECTION_CLASS: u16 = 10;

// The methods of that class.
const START: u16 = 10;
const START_OK: u16 = 11;
const TUNE: u16 = 30;
const TUNE_OK: u16 = 31;
const OPEN: u16 = 40;
const OPEN_OK: u16 = 41;

/// Succeeds if the password is right, and the user has permissions in the virtual host.
pub fn log_in(address: &str, vhost: &str, user: &str, password: &str) -> io::Result<()> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    stream.write_all(b"AMQP\x00\x00\x09\x01")?;
    receive(&mut stream, START)?;

    let no_properties = long_string("");
    let login = long_string(&format!("\0{user}\0{password}"));
    send(&mut stream, START_OK, &[no_properties, short_string("PLAIN"), login, short_string("en_US")].concat())?;
    let limits = receive(&mut stream, TUNE)?;
    send(&mut stream, TUNE_OK, &limits)?;

    let reserved = vec![0, 0];
    send(&mut stream, OPEN, &[short_string(vhost), reserved].concat())?;
    receive(&mut stream, OPEN_OK).map(drop)
}

fn send(stream: &mut TcpStream, method: u16, arguments: &[u8]) -> io::Result<()> {
    let payload = [&CONNECTION_CLASS.to_be_bytes(), &method.to_be_bytes(), arguments].concat();
    let (channel, size) = (0u16.to_be_bytes(), (payload.len() as u32).to_be_bytes());
    stream.write_all(&[&[METHOD_FRAME][..], &channel, &size, &payload, &[FRAME_END]].concat())
}

/// Returns the method's arguments.
fn receive(stream: &mut TcpStream, expected: u16) -> io::Result<Vec<u8>> {
    let mut header = [0; 7];
    stream.read_exact(&mut header)?;
    let [_type, _, _, size @ ..] = header;
    let mut payload = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut payload)?;
    stream.read_exact(&mut [FRAME_END])?;

    let (method, arguments) = (u16::from_be_bytes([payload[2], payload[3]]), &payload[4..]);
    if method != expected {
        return Err(io::Error::other(format!("method {method}: {}", String::from_utf8_lossy(arguments))));
    }
    Ok(arguments.to_vec())
}

fn short_string(text: &str) -> Vec<u8> {
    [&[text.len() as u8], text.as_bytes()].concat()
}

fn long_string(text: &str) -> Vec<u8> {
    [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat()
}
