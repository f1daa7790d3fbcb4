//! Tests of the binary and the libraries together that need no lab.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod api_proxy;
mod audit;
mod backup_input;
mod callbacks;
mod certificates;
mod conformance;
mod connection_options;
mod debug_log;
mod encodings;
mod engine;
mod examples;
mod file_modules;
mod files;
mod galaxy;
mod inventory;
mod library;
mod limits;
mod local;
mod manual;
mod node_lifecycle_input;
mod other_clusters_input;
mod output;
mod play;
mod play_errors;
mod play_safety;
mod redirects;
mod releases;
mod saved_files;
mod scale_input;
mod secrets;
mod serve_access;
mod serve_api;
mod serve_approval;
mod serve_file;
mod serve_history;
mod serve_launches;
mod serve_runs;
mod serve_scope;
mod serve_support;
#[path = "../served/mod.rs"]
mod served;
mod shell;
#[path = "../stand_ins/mod.rs"]
mod stand_ins;
mod support;
mod terraform;
mod unsupported;
mod vault;
