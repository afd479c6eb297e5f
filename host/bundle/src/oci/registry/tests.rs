//! Shows that the guard covers each kind of URL. A loopback address plays the link-local one.

use std::{
    io::{BufRead, BufReader, Write},
    net::{IpAddr, Ipv4Addr, TcpListener},
    thread,
};

use super::*;

const FORBIDDEN: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
const EMPTY: &str = "200 OK";

/// Answers every request with this status and these headers. Returns the port.
fn serve(address: Ipv4Addr, head: String) -> u16 {
    let listener = TcpListener::bind((address, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            _ = write!(stream, "HTTP/1.1 {head}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
        }
    });
    port
}

/// The error of asking `host` for a manifest, or else nothing.
async fn error_of(host: &str, is_forbidden: fn(IpAddr) -> bool) -> String {
    let reference = reference::parse(&format!("{host}/a:1")).unwrap();
    let login = Login { auth: RegistryAuth::Anonymous, explanation: String::new() };
    let (plain_http, guard) = ([host.to_owned()], Some(AddressGuard { is_forbidden }));
    let manifest = async {
        Registry::connect(&reference, login, &plain_http, guard, RegistryOperation::Pull).await?.manifest().await
    };
    manifest.await.err().map(|error| error.to_string()).unwrap_or_default()
}

#[tokio::test]
async fn a_forbidden_address_is_reached_neither_as_the_registry_nor_its_token_service_nor_by_a_redirect() {
    let forbidden = format!("{FORBIDDEN}:{}", serve(FORBIDDEN, EMPTY.into()));
    let pointing = |head| format!("127.0.0.1:{}", serve(Ipv4Addr::LOCALHOST, head));
    let redirects = pointing(format!("307 Moved\r\nlocation: http://{forbidden}/"));
    let names_token_service = pointing(format!("401 No\r\nwww-authenticate: Bearer realm=\"http://{forbidden}/\""));
    for host in [&forbidden, &redirects, &names_token_service] {
        let error = error_of(host, |address| address == FORBIDDEN).await;
        assert!(error.contains("127.0.0.2 is a link-local address"), "{host}: {error}");
    }
    assert_eq!(error_of(&redirects, |_| false).await, "");
}

#[tokio::test]
async fn a_name_that_resolves_to_a_forbidden_address_is_not_reached() {
    let host = format!("localhost:{}", serve(Ipv4Addr::LOCALHOST, EMPTY.into()));
    let error = error_of(&host, |address| address.is_loopback()).await;
    assert!(error.contains("it resolves to a link-local address"), "{error}");
}

#[tokio::test]
async fn a_guarded_client_still_gives_up_on_endless_redirects() {
    let host = format!("127.0.0.1:{}", serve(Ipv4Addr::LOCALHOST, "307 Moved\r\nlocation: /again".into()));
    let error = error_of(&host, |_| false).await;
    assert!(error.contains("too many redirects"), "{error}");
}
