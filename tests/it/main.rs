//! The built program, driven from outside with real processes, sockets and signals.

#![allow(clippy::unwrap_used)]

mod bad_input;
mod commands;
mod compatibility;
mod delegation;
mod faults;
mod layers;
mod limits;
mod mail;
mod providers;
mod support;
mod tools;
