//! The real `claude` and `codex` programs, against a scripted model server.
