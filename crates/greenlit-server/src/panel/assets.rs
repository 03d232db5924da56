//! The page's own files, which are part of the binary. They hold no data, and so need no token.

use axum::http::header;
use axum::response::{IntoResponse, Response};

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../page/", $name)))),*] };
}

#[rustfmt::skip]
const FILES: &[(&str, &str)] = &files![
    "index.html", "icon.svg", "base.css", "parts.css", "main.js", "api.js", "dom.js", "parts.js", "ask.js", "diff.js",
    "plot.js", "inbox.js", "setup.js", "chat.js", "lists.js", "run.js", "door.js", "job.js", "project.js", "task.js",
    "actions.js", "advice.js", "drafts.js", "start.js", "plan.js", "repository.js", "evidence.js"
];

pub fn named(path: &str) -> Option<Response> {
    let name = if path == "/" {
        "index.html"
    } else {
        path.strip_prefix("/static/")?
    };
    let kind = match name.rsplit('.').next()? {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    FILES
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, text)| ([(header::CONTENT_TYPE, kind)], *text).into_response())
}
