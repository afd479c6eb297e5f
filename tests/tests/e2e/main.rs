//! Tests against a real control plane.

mod api_server;
mod built_module;
mod compatibility;
mod connecting;
mod delivery;
mod endpoints;
mod examples;
mod faults;
mod harness;
mod host;
mod install;
mod manual;
mod metacontroller;
mod preview;
mod shards;
mod support;
mod sweep;
mod tenants;
mod webhooks;
