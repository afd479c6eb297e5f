//! Has the linker pack the program's relocations, where glibc can read them in that form.
//!
//! Unpacked they take 3 MiB, which the loader reads at each start and which then stay resident.

use std::{env, process::Command};

const FIRST_GLIBC_THAT_UNPACKS: [u32; 2] = [2, 36];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = env::var("TARGET").unwrap_or_default();
    // This machine's glibc says nothing about that of another target.
    let links_local_glibc = target.ends_with("-linux-gnu") && env::var("HOST") == Ok(target);
    if links_local_glibc && glibc_version().is_some_and(|version| version >= FIRST_GLIBC_THAT_UNPACKS) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc_version() -> Option<[u32; 2]> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    let mut numbers = text.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some([numbers.next()?.ok()?, numbers.next()?.ok()?])
}
