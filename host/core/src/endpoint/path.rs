//! Checks that a hook's path stays under its endpoint's URL, however a server or a proxy on the way may read it.

use percent_encoding::percent_decode;

/// Each proxy on the way may decode a path once. No real path is encoded this often.
const MAX_DECODINGS: usize = 4;
const MAX_BYTES: usize = 8 << 10;

/// The error is a sentence for the hook's author.
pub fn check(path: &str) -> Result<(), String> {
    if path.len() > MAX_BYTES {
        return Err(format!("the path is over the limit of {} KiB", MAX_BYTES >> 10));
    }
    if path.starts_with(['/', '\\']) || path.starts_with("http://") || path.starts_with("https://") {
        return Err("the path is relative to the endpoint's url, so it starts with neither / nor a scheme".into());
    }
    if path.contains(['?', '#', '\\']) || path.contains(char::is_control) {
        return Err("the path has a ?, #, \\ or control character: percent-encode it, or use `query`".into());
    }
    if fully_decoded(path)?.split(['/', '\\']).any(is_dot_segment) {
        return Err("the path has a . or .. segment, which could leave the endpoint's url".into());
    }
    Ok(())
}

fn fully_decoded(path: &str) -> Result<String, String> {
    let mut bytes = path.as_bytes().to_vec();
    for _ in 0..=MAX_DECODINGS {
        let decoded: Vec<u8> = percent_decode(&bytes).collect();
        if decoded == bytes {
            // Some servers read an overlong UTF-8 sequence as a dot or a slash.
            return String::from_utf8(bytes).map_err(|_| "the path's percent-encoding is not of UTF-8".into());
        }
        bytes = decoded;
    }
    Err("the path is percent-encoded too many times".into())
}

/// Some servers drop what follows `;` or a control character, and some ignore spaces around a name.
fn is_dot_segment(segment: &str) -> bool {
    let ends_name = |character: char| matches!(character, ';' | '?' | '#') || character.is_control();
    let name = segment.split(ends_name).next().unwrap_or_default();
    let without_blanks = segment.replace(char::is_control, "");
    [name, &without_blanks].iter().any(|spelling| matches!(spelling.trim(), "." | ".."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_way_out_is_accepted() {
        for path in [
            "..",
            "a/../../b",
            "a/./b",
            "%2e%2e/a",
            ".%2E/a",
            "..%2fa",
            "a%2F..%2F..%2Fb",
            "..%5ca",
            "%252e%252e/a",
            "%25252525252e%25252525252e/a",
            "..;x/a",
            ".. /a",
            "..%00/a",
            "..%3fa",
            ".\t./a",
            ".%09./a",
            "%c0%ae%c0%ae/a",
            "..\\a",
            "/a",
            "//other.example.com/a",
            "https://other.example.com/a",
            "a?b=c",
            "a#b",
            "a\r\nHost: b",
        ] {
            assert!(check(path).is_err(), "{path:?}");
        }
    }

    #[test]
    fn ordinary_paths_are_accepted() {
        for path in ["", "a/", "vhosts/%2F", ".well-known/a", "a..b/...", "zones/é", "a b", "100%25", "jobs/1:cancel"]
        {
            assert_eq!(check(path), Ok(()), "{path:?}");
        }
    }
}
