//! Decides which hosts the host may reach for a rule: those that `--allow-http` names, and no link-local address.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

use url::{Host, Url};

use crate::text;

/// Amazon's metadata service on IPv6, which unlike that on IPv4 has no link-local address.
const EC2_METADATA: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);
/// A NAT64 gateway passes an address with this prefix on to the IPv4 address in its last four bytes.
const NAT64_PREFIX: [u16; 6] = [0x64, 0xff9b, 0, 0, 0, 0];

/// One value of `--allow-http`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPattern {
    hosts: Hosts,
    /// `None` allows any.
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    One(Host),
    /// With its leading dot.
    EndingIn(String),
}

impl FromStr for HostPattern {
    type Err = &'static str;

    fn from_str(pattern: &str) -> Result<Self, Self::Err> {
        const MALFORMED: &str =
            "write a host or *.SUFFIX, with an optional port, such as dns.example.com or *.svc:2379";
        let (hosts, port) = match pattern.rsplit_once(':') {
            Some((hosts, port)) if !pattern.ends_with(']') => (hosts, Some(port.parse().map_err(|_| MALFORMED)?)),
            _ => (pattern, None),
        };
        let suffix = hosts.strip_prefix("*.");
        let hosts = match Host::parse(suffix.unwrap_or(hosts)).map_err(|_| MALFORMED)? {
            Host::Domain(name) if !is_host_name(without_final_dot(&name)) => return Err(MALFORMED),
            Host::Domain(name) if suffix.is_some() => Hosts::EndingIn(format!(".{}", without_final_dot(&name))),
            Host::Domain(name) => Hosts::One(Host::Domain(without_final_dot(&name).to_owned())),
            _ if suffix.is_some() => return Err(MALFORMED),
            address => Hosts::One(address),
        };
        Ok(Self { hosts, port })
    }
}

impl HostPattern {
    fn matches(&self, host: &Host<&str>, port: u16) -> bool {
        let is_named = match (&self.hosts, host) {
            (Hosts::EndingIn(suffix), Host::Domain(name)) => without_final_dot(name).ends_with(suffix),
            (Hosts::One(Host::Domain(allowed)), Host::Domain(name)) => allowed == without_final_dot(name),
            (Hosts::One(allowed), address) => *allowed == address.to_owned(),
            (Hosts::EndingIn(_), _) => false,
        };
        is_named && self.port.is_none_or(|allowed| allowed == port)
    }
}

/// A final dot only keeps the resolver from trying its search domains.
fn without_final_dot(name: &str) -> &str {
    name.strip_suffix('.').unwrap_or(name)
}

fn is_host_name(name: &str) -> bool {
    name.split('.').all(|label| text::is_dns_label(&label.replace('_', "a")))
}

/// The hosts that one flag names.
#[derive(Clone, Debug)]
pub struct AllowList {
    patterns: Vec<HostPattern>,
    flag: &'static str,
}

impl AllowList {
    pub fn new(patterns: Vec<HostPattern>) -> Self {
        Self { patterns, flag: "--allow-http" }
    }

    pub fn for_tenants(patterns: Vec<HostPattern>) -> Self {
        Self { patterns, flag: "--allow-tenant-http" }
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// The error says why the host may not reach `url`. What a name resolves to is checked later, with [`is_link_local`].
    pub fn check(&self, url: &Url) -> Result<(), String> {
        let (Some(host), Some(port)) = (url.host(), url.port_or_known_default()) else {
            return Err("its url has no host".into());
        };
        let address = match host {
            Host::Ipv4(address) => Some(IpAddr::from(address)),
            Host::Ipv6(address) => Some(IpAddr::from(address)),
            Host::Domain(_) => None,
        };
        if address.is_some_and(is_link_local) {
            return Err(format!("{host} is a link-local address, which is never allowed"));
        }
        if !self.patterns.iter().any(|pattern| pattern.matches(&host, port)) {
            return Err(format!("{host}:{port} is not allowed: pass {} {host}:{port}", self.flag));
        }
        Ok(())
    }
}

/// Whether this is where a cloud may serve the machine's own credentials.
pub fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => {
            let behind_gateway = address.segments().starts_with(&NAT64_PREFIX);
            let embedded =
                if behind_gateway { Some(Ipv4Addr::from(address.to_bits() as u32)) } else { address.to_ipv4() };
            address.is_unicast_link_local() || address == EC2_METADATA || embedded.is_some_and(|it| it.is_link_local())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked(pattern: &str, url: &str) -> Result<(), String> {
        AllowList::new(vec![pattern.parse().unwrap()]).check(&url.parse().unwrap())
    }

    #[test]
    fn a_pattern_allows_only_the_hosts_and_the_port_that_it_names() {
        for (pattern, url, is_allowed) in [
            ("dns.example.com", "https://DNS.example.com:8443/a", true),
            ("DNS.example.com.", "http://dns.example.com/", true),
            ("dns.example.com:443", "https://dns.example.com./", true),
            ("dns.example.com:443", "http://dns.example.com/", false),
            ("example.com", "https://dns.example.com/", false),
            ("example.com", "https://example.com.other.test/", false),
            ("*.svc:2379", "https://a.b.c.svc:2379/", true),
            ("*.svc:2379", "https://a.b.c.svc:2380/", false),
            ("*.example.com", "https://example.com/", false),
            ("*.example.com", "https://badexample.com/", false),
            ("127.0.0.1:80", "http://127.0.0.1/", true),
            ("localhost", "http://127.0.0.1/", false),
            ("[::1]", "http://[0:0::1]:8080/", true),
            ("[::1]:80", "http://[::1]:8080/", false),
        ] {
            assert_eq!(checked(pattern, url).is_ok(), is_allowed, "{pattern} and {url}");
        }
    }

    #[test]
    fn nothing_is_allowed_without_a_pattern_and_the_message_gives_the_flag() {
        let refusal = AllowList::new(Vec::new()).check(&"https://dns.example.com/v2/".parse().unwrap()).unwrap_err();
        assert_eq!(refusal, "dns.example.com:443 is not allowed: pass --allow-http dns.example.com:443");
    }

    #[test]
    fn a_malformed_pattern_is_refused() {
        for pattern in
            ["", "*", "*.", "a.*.com", "https://a.com", "a.com/v2", "a.com:", "a.com:70000", "::1", "a,b", "*.1"]
        {
            assert!(pattern.parse::<HostPattern>().is_err(), "{pattern:?}");
        }
    }

    #[test]
    fn a_link_local_address_is_refused_in_every_spelling_even_if_a_pattern_names_it() {
        for host in [
            "169.254.169.254",
            "2852039166",
            "0xa9.0xfe.1.1",
            "[fe80::1]",
            "[::ffff:169.254.0.1]",
            "[64:ff9b::a9fe:a9fe]",
            "[fd00:ec2::254]",
        ] {
            let refusal = checked(host, &format!("http://{host}/")).unwrap_err();
            assert!(refusal.contains("link-local"), "{host}: {refusal}");
        }
        for address in ["127.0.0.1", "10.0.0.1", "169.255.0.1", "::1", "fd00::1", "64:ff9b::a00:1"] {
            assert!(!is_link_local(address.parse().unwrap()), "{address}");
        }
    }
}
