//! What earlier releases stored and offered still works on a cluster. See docs/compatibility.md.

mod backup;
mod environment;
mod scenario;
mod server;
mod upgrade;
mod write_fixtures;
