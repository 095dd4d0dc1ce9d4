//! All integration tests, in one binary so that they link once.

#[macro_use]
mod support;

mod allocation;
mod command;
mod cores;
mod files;
mod frontends;
mod integration;
mod kernels;
mod losses;
mod optimizers;
mod oracle;
mod studies;
mod training;
