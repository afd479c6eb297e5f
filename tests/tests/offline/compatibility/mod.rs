//! What earlier releases offered still works, as far as that can be shown with no cluster. See docs/compatibility.md.

mod chart;
mod commands;
mod files;
mod programs;
mod schemas;
mod wit;
