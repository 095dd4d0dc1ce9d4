//! Saved pipelines, and their description in TOML.
