//! Errors, as tasks make, sort and show them.

use greenlit_core::outcome::Outcome;
use greenlit_error::Error;
use serde_json::{Value, json};

pub fn halted() -> Error {
    Error::Stopped {
        outcome: Outcome::Halted,
        reason: "It was halted. `greenlit task run` goes on from here.".into(),
    }
}

/// Whether the forge could not be reached, so that the same call may work later.
pub fn is_out_of_reach(error: &Error) -> bool {
    matches!(
        error,
        Error::Forge(greenlit_forge::Error::Unavailable { .. })
            | Error::Git(greenlit_git::Error::Remote(_))
    )
}

pub fn code(error: &Error) -> String {
    match error {
        Error::Verb(refusal) => refusal.code.to_string(),
        Error::Forge(_) | Error::Git(greenlit_git::Error::Remote(_)) => "FORGE_FAILED".into(),
        other => other.class().0.to_ascii_uppercase().replace('-', "_"),
    }
}

/// An error as an envelope has it.
pub fn trouble(error: &Error) -> Value {
    let missing = if let Error::Verb(refusal) = error {
        &refusal.missing[..]
    } else {
        &[]
    };
    let remediate = error
        .remedy()
        .unwrap_or("put that right, and try again".into());
    json!({ "error": code(error), "message": error.to_string(), "remediate": remediate, "missing": missing })
}
