//! Issues as the hosted forges write them, and the lines of a pull request that close them.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use url::Url;

use crate::dialect::{Account, Label, Remark, Written, is_same_name};
use crate::http::{Http, Reply, with_query};
use crate::{Error, Issue, Kind, Result};

/// What a forge calls an issue. On GitHub and Gitea it may be a pull request.
#[derive(Deserialize)]
pub(crate) struct Filed {
    #[serde(alias = "iid")]
    pub(crate) number: u64,
    title: String,
    #[serde(alias = "description")]
    body: Option<String>,
    /// `None` for a deleted account.
    #[serde(alias = "author")]
    user: Option<Account>,
    #[serde(alias = "web_url")]
    html_url: String,
    state: String,
    pub(crate) created_at: Timestamp,
    updated_at: Option<Timestamp>,
    labels: Option<Vec<Tag>>,
    pull_request: Option<IgnoredAny>,
    #[serde(default)]
    confidential: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Tag {
    Name(String),
    Label(Label),
}

impl Filed {
    pub(crate) fn labels(&self) -> impl Iterator<Item = &str> {
        self.labels
            .iter()
            .flatten()
            .map(|(Tag::Name(name) | Tag::Label(Label { name }))| name.as_str())
    }

    /// The only way to its text.
    pub(crate) fn issue(self) -> Result<Issue> {
        let number = self.number;
        if self.pull_request.is_some() {
            return Err(Error::Refused(format!(
                "#{number} is a pull request, not an issue"
            )));
        }
        if self.confidential {
            return Err(Error::Refused(format!(
                "issue {number} is confidential, and its text would be copied to where more people can read it"
            )));
        }
        Ok(Issue {
            number,
            title: self.title,
            body: self.body.unwrap_or_default(),
            author: self.user.unwrap_or_default().name().into(),
            url: self.html_url,
            updated: self.updated_at,
            is_open: matches!(self.state.as_str(), "open" | "opened"),
        })
    }
}

/// The answer to a request for one issue, from a repository that is known to be at its address.
pub(crate) fn one(number: u64, reply: Reply) -> Result<Issue> {
    match reply.status {
        301 => Err(Error::Refused(format!(
            "issue {number} has moved to another repository"
        ))),
        404 => Err(Error::Refused(format!("there is no issue {number}"))),
        410 => Err(Error::Refused(format!("issue {number} was deleted"))),
        _ => reply.json::<Filed>()?.issue(),
    }
}

pub(crate) fn comments_url(http: &Http, number: u64) -> Result<Url> {
    let list = if http.site.kind == Kind::GitLab {
        "notes"
    } else {
        "comments"
    };
    http.repo(&["issues", &number.to_string(), list])
}

pub(crate) async fn written(http: &Http, url: Url) -> Result<Vec<Written>> {
    let all: Vec<Remark> = http.list(url, None).await?;
    Ok(all
        .into_iter()
        .map(|remark| remark.written("comment", None, false))
        .collect())
}

/// Gitea's timeline does not say that it has more pages.
async fn timeline(http: &Http, url: Url) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for page in 1..=crate::http::MOST_PAGES {
        let url = with_query(url.clone(), &[("limit", "50"), ("page", &page.to_string())]);
        match http
            .get(url)
            .await?
            .json::<Option<Vec<Value>>>()?
            .filter(|events| !events.is_empty())
        {
            Some(events) => all.extend(events),
            None => return Ok(all),
        }
    }
    Err(Error::Refused(format!("the list at {url} is too long")))
}

pub(crate) async fn labeller(http: &Http, number: u64, label: &str) -> Result<Option<String>> {
    let url = |list: &str| http.repo(&["issues", &number.to_string(), list]);
    let (events, (key, adds), who): (Vec<Value>, _, _) = match http.site.kind {
        Kind::GitHub => (
            http.list(url("events")?, None).await?,
            ("event", "labeled"),
            "/actor/login",
        ),
        Kind::GitLab => (
            http.list(url("resource_label_events")?, None).await?,
            ("action", "add"),
            "/user/username",
        ),
        Kind::Gitea => (
            timeline(http, url("timeline")?).await?,
            ("body", "1"),
            "/user/login",
        ),
    };
    let gives_it = |event: &&Value| {
        event[key] == adds
            && event["label"]["name"]
                .as_str()
                .is_some_and(|name| is_same_name(name, label))
    };
    let last = events
        .iter()
        .filter(gives_it)
        .max_by_key(|event| event["id"].as_u64());
    Ok(last
        .and_then(|event| event.pointer(who)?.as_str())
        .map(str::to_owned))
}

pub(crate) fn switched_off(http: &Http) -> Error {
    Error::Refused(format!(
        "{} has issues switched off; change that in the repository's settings",
        http.site.url
    ))
}

/// Tasks need no right to issues, so the usual remedy does not name it.
pub(crate) fn naming_the_right(kind: Kind, error: Error) -> Error {
    let Error::Denied { what, .. } = error else {
        return error;
    };
    let right = match kind {
        Kind::GitHub => "the `repo` scope (a fine-grained one: read access to Issues)",
        Kind::Gitea => "the `read:issue` scope",
        Kind::GitLab => "the `api` scope",
    };
    Error::Denied {
        what: format!("the token may not read issues: {what}"),
        remedy: format!(
            "run `greenlit forge login` with a token that has {right}, of an account that may read issues"
        ),
    }
}

/// `body` with its `Closes #12` lines at the start, where a cut can neither drop one, nor shorten
/// its number, nor leave it inside a block of code. Those that are in such a block already are
/// quotations, and stay.
pub(crate) fn closing_lines_first(body: &str) -> String {
    let mut closing = String::new();
    let mut rest = String::new();
    let mut fence = None;
    for line in body.split_inclusive('\n') {
        let text = line.trim();
        let marks = &text[..text.len() - text.trim_start_matches(['`', '~']).len()];
        match fence {
            None if marks.len() >= 3 && !text[marks.len()..].contains('`') => fence = Some(marks),
            Some(opening) if text == marks && marks.starts_with(opening) => fence = None,
            _ => {}
        }
        let number = line
            .trim_end()
            .strip_prefix("Closes #")
            .filter(|_| fence.is_none());
        if number.is_some_and(|number| number.parse::<u64>().is_ok()) {
            closing.extend([text, "\n"]);
        } else {
            rest.push_str(line);
        }
    }
    if closing.is_empty() {
        rest
    } else {
        format!("{closing}\n{rest}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_closing_lines_outside_code_are_moved() {
        let quoted = "````text\n```\nCloses #1\n````\n    Closes #2\n> Closes #3\nCloses #4 in part\n```one```\n";
        assert_eq!(closing_lines_first(quoted), quoted);
        let moved = closing_lines_first(&format!("{quoted}Closes #5\r\nCloses #67"));
        assert_eq!(moved, format!("Closes #5\nCloses #67\n\n{quoted}"));
    }
}
