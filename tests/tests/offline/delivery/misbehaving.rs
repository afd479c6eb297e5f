//! Against a stand-in, for what the real registry cannot be made to do.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use wasmcontroller_core::digest::sha256;
use wasmcontroller_tests::*;

use super::{render, version};

/// A status with any headers, and a body whose length is not announced.
pub type Answer = (String, Box<dyn Read>);

pub fn ok(body: impl Into<Vec<u8>>) -> Answer {
    ("200 OK".into(), Box::new(io::Cursor::new(body.into())))
}

pub fn status(status: impl Into<String>) -> Answer {
    (status.into(), Box::new(io::empty()))
}

pub fn endless() -> Answer {
    ("200 OK".into(), Box::new(io::repeat(b' ')))
}

/// Answers each request from its head and the server's own host. Returns that host.
pub fn serve(answer: impl Fn(&str, &str) -> Answer + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    let own_host = host.clone();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let (status, mut body) = answer(&lines.collect::<Vec<_>>().join("\n"), &own_host);
            _ = write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n");
            _ = io::copy(&mut body, &mut stream);
        }
    });
    host
}

pub fn honest(request: &str) -> Answer {
    let module = versioned_module("1");
    let layer =
        json!({"mediaType": "application/wasm", "digest": format!("sha256:{}", sha256(&module)), "size": module.len()});
    if request.contains("/blobs/") { ok(module) } else { ok(json!({"layers": [layer]}).to_string()) }
}

fn pull(offline: &Offline, host: &str) -> Output {
    render(offline, &format!("oci://{host}/site:v1"), host)
}

#[test]
fn a_download_ends_at_its_limit() {
    for (noun, limit) in [("manifest", 4 << 20), ("blob", versioned_module("1").len())] {
        let host =
            serve(move |request, _| if request.contains(&format!("/{noun}s/")) { endless() } else { honest(request) });
        pull(&Offline::new().private_cache(), &host).fails(2, &format!("{noun} is longer than {limit} bytes"));
    }
}

#[test]
fn a_token_is_fetched_and_does_not_follow_a_redirect_to_storage() {
    let storage =
        serve(|request, _| if request.contains("Bearer") { status("400 Bad Request") } else { honest(request) });
    let host = serve(move |request, host| match request {
        _ if request.starts_with("GET /token?scope=repository%3Asite%3Apull") => ok(r#"{"token": "granted"}"#),
        _ if !request.contains("Bearer granted") => {
            status(format!("401 Unauthorized\r\nwww-authenticate: Bearer realm=\"http://{host}/token\""))
        }
        _ if request.contains("/blobs/") => status(format!("307 Moved\r\nlocation: http://{storage}/blobs/a")),
        _ => honest(request),
    });
    assert_eq!(version(pull(&Offline::new().private_cache(), &host)), "1");
}

#[test]
fn the_cache_stands_in_for_a_registry_in_trouble() {
    let in_trouble = Arc::new(AtomicBool::new(false));
    let host = serve({
        let in_trouble = in_trouble.clone();
        move |request, _| if in_trouble.load(Ordering::SeqCst) { status("503 Unavailable") } else { honest(request) }
    });
    let offline = Offline::new().private_cache();
    pull(&offline, &host).succeeds();
    in_trouble.store(true, Ordering::SeqCst);
    assert_eq!(version(pull(&offline, &host)), "1");
    pull(&Offline::new().private_cache(), &host).fails(2, "HTTP status 503");
}

/// A registry whose token service answers with `token_service`.
fn with_token_service(token_service: impl Fn() -> Answer + Send + 'static) -> String {
    serve(move |request, host| match request {
        _ if request.starts_with("GET /token") => token_service(),
        _ if request.contains("Bearer granted") => honest(request),
        _ => status(format!("401 Unauthorized\r\nwww-authenticate: Bearer realm=\"http://{host}/token\"")),
    })
}

#[test]
fn a_busy_token_service_is_not_taken_for_a_denial() {
    for (answer, message) in [
        ("429 Busy", "the registry answered with HTTP status 429"),
        ("503 Busy\r\nretry-after: 60", "HTTP status 503, and asked for a pause of 60 s"),
        ("401 Unauthorized", "the registry denied access"),
    ] {
        let host = with_token_service(move || (answer.into(), Box::new(io::Cursor::new(r#"{"errors": []}"#))));
        pull(&Offline::new().private_cache(), &host).fails(2, message);
    }
}

#[test]
fn a_short_pause_is_waited_out() {
    let first_request = OnceLock::new();
    let host = with_token_service(move || {
        let pause_is_over = first_request.get_or_init(Instant::now).elapsed() >= Duration::from_secs(1);
        if pause_is_over { ok(r#"{"access_token": "granted"}"#) } else { status("429 Busy\r\nretry-after: 1") }
    });
    assert_eq!(version(pull(&Offline::new().private_cache(), &host)), "1");
}
