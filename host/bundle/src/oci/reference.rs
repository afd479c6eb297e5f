//! References, and the lists of registries that flags give.

use oci_client::Reference;

use super::hex_of;

/// Reads `REGISTRY/REPOSITORY[:TAG][@DIGEST]`.
pub fn parse(text: &str) -> Result<Reference, String> {
    let fault = |cause: &str| format!("{text:?} is not a reference such as registry.example.com/team/name:v1: {cause}");
    // Docker would fill in its own hub, which is no place to send a module, or to take one from, by accident.
    if !text.split_once('/').is_some_and(|(host, _)| host.contains(['.', ':']) || host == "localhost") {
        return Err(fault("it names no registry"));
    }
    if !text.is_ascii() {
        return Err(fault("it is not ASCII"));
    }
    let reference: Reference = text.parse().map_err(|error: oci_client::ParseError| fault(&error.to_string()))?;
    if reference.digest().is_some_and(|digest| hex_of(digest).is_none()) {
        return Err(fault("a digest must be sha256: and 64 lower-case hex digits"));
    }
    Ok(reference)
}

pub fn shown(reference: &Reference) -> String {
    format!("oci://{reference}")
}

/// Whether the list has the reference's registry, or that and a leading part of its repository.
pub fn is_listed(list: &[String], reference: &Reference) -> bool {
    list.iter().any(|entry| {
        let (registry, path) = entry.split_once('/').unwrap_or((entry, ""));
        let path = path.trim_end_matches('/');
        [reference.registry(), reference.resolve_registry()].iter().any(|name| name.eq_ignore_ascii_case(registry))
            && (path.is_empty() || format!("{}/", reference.repository()).starts_with(&format!("{path}/")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_matches_whole_names_only() {
        let listed = |entry: &str, reference| is_listed(&[entry.to_owned()], &parse(reference).unwrap());
        assert!(listed("r.example", "R.example/a:1"));
        assert!(listed("r.example/team/", "r.example/team/a:1"));
        assert!(listed("r.example/team/a", "r.example/team/a:1"));
        assert!(!listed("r.example", "r.example.evil.example/a:1"));
        assert!(!listed("r.example", "r.example:5000/a:1"));
        assert!(!listed("r.example", "evil.example/r.example/a:1"));
        assert!(!listed("r.example/team", "r.example/team-b/a:1"));
        assert!(!listed("", "r.example/a:1"));
    }

    #[test]
    fn a_reference_names_its_registry_and_cannot_change_a_url() {
        for text in ["name:1", "team/name", "r.example/../a", "r.example/a?x", "u:p@r.example/a", "r.example/a:é"] {
            assert!(parse(text).is_err(), "{text}");
        }
        assert!(parse(&format!("r.example/a@sha512:{}", "0".repeat(128))).is_err());
        assert_eq!(parse("localhost/a").unwrap().whole(), "localhost/a:latest");
    }
}
