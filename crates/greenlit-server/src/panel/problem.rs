//! A request that was not carried out, as the commands' `--json` would say it, with a status.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use greenlit_core::task::Code;
use greenlit_error::Error;
use greenlit_git::Error as Git;
use serde_json::{Value, json};

pub type Result<T> = std::result::Result<T, Problem>;

pub struct Problem {
    pub status: StatusCode,
    pub body: Value,
}

impl Problem {
    pub fn new(
        status: StatusCode,
        error: &str,
        message: impl Into<String>,
        remediate: &str,
    ) -> Self {
        Self {
            status,
            body: json!({ "error": error, "message": message.into(), "remediate": remediate }),
        }
    }

    pub fn missing(what: &str) -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "not-found",
            format!("there is no such {what}"),
            "take its name from a list",
        )
    }

    pub fn bad(message: impl ToString) -> Self {
        Self::new(
            StatusCode::BAD_REQUEST,
            "bad-request",
            message.to_string(),
            "correct that, and try again",
        )
    }

    pub fn refused(message: impl Into<String>, remediate: &str) -> Self {
        Self::new(StatusCode::CONFLICT, "refused", message, remediate)
    }

    /// For work on a path that the caller gave, where a file that cannot be reached is their slip.
    pub fn about_path(error: Error) -> Self {
        if let Error::Git(Git::File(_)) = error {
            Self::bad(error)
        } else {
            error.into()
        }
    }
}

pub fn status_of(error: &Error) -> StatusCode {
    match error {
        Error::Verb(refusal) if refusal.code == Code::NoSuchTask => StatusCode::NOT_FOUND,
        Error::Verb(refusal) if refusal.code == Code::BadArguments => StatusCode::BAD_REQUEST,
        Error::Forge(_) | Error::Git(Git::Remote(_)) => StatusCode::BAD_GATEWAY,
        _ if error.class().0 == "failed" => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::CONFLICT,
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self {
            status: status_of(&error),
            body: error.to_json(),
        }
    }
}

impl From<Git> for Problem {
    fn from(error: Git) -> Self {
        Error::from(error).into()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(self.body)).into_response()
    }
}

impl From<greenlit_fs::Error> for Problem {
    fn from(error: greenlit_fs::Error) -> Self {
        Git::from(error).into()
    }
}
