//! A real Gitea. It listens on a socket in its own folder, so the only port is that of the server
//! in front.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::front::{self, Answer, Call, Caller, Front, Port};
use super::{BOT, MAINTAINER, People, Protection, Remark, STRANGER};
use crate::{Running, installed, text, wait_until};

const SUB_PATH: &str = "/code";
pub(super) const PATH: &str = "/code/maintainer/widgets";
pub(super) const API_PATH: &str = "/code/api/v1";
const REPO: &str = "/repos/maintainer/widgets";
const ADMIN: &str = "keeper";
const PASSWORD: &str = "only-for-this-test";
const NOBODY: u32 = 65534;

const SETTINGS: &str = "
[server]
PROTOCOL = http+unix
HTTP_ADDR = @HOME@/socket
ROOT_URL = @ROOT@/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
; One round, where the default has 50,000 for each call that comes with a password.
PASSWORD_HASH_ALGO = pbkdf2$1$50
[api]
MAX_RESPONSE_ITEMS = 3
DEFAULT_PAGING_NUM = 3
[repository]
DEFAULT_BRANCH = main
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[queue.pr_patch_checker]
; A channel can lose an item that is taken as it is put in, and that pull request is then never checked again.
TYPE = level
[actions]
ENABLED = false
[oauth2]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
MODE = file
LEVEL = Warn
";

pub(super) struct Gitea {
    // First, so that it has stopped before its folder goes.
    _server: Running,
    _dir: tempfile::TempDir,
    caller: Caller,
    tokens: AtomicUsize,
}

/// Gitea refuses to run as root, and another user may not be able to reach the installed program.
fn command(dir: &Path) -> impl Fn(&[&str]) -> Command + use<> {
    let mut program = installed("forge/conda/bin/gitea");
    let home = dir.join("home");
    fs::create_dir(&home).unwrap();
    let is_root = rustix::process::geteuid().is_root();
    if is_root {
        Running::start(Command::new("cp").arg(&program).arg(dir))
            .wait()
            .exits(0);
        program = dir.join("gitea");
        fs::set_permissions(dir, fs::Permissions::from_mode(0o755)).unwrap();
        chown(&home, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    move |args| {
        let mut command = Command::new(&program);
        command
            .arg("--work-path")
            .arg(&home)
            .arg("--config")
            .arg(home.join("app.ini"))
            .args(args)
            .current_dir(&home);
        command
            .env_clear()
            .env("HOME", &home)
            .env("TMPDIR", &home)
            .env("USER", "forge");
        command
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .env("GIT_CONFIG_NOSYSTEM", "1");
        if is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

async fn forward(client: reqwest::Client, call: Call) -> Answer {
    let Some(rest) = call
        .uri
        .path_and_query()
        .and_then(|target| target.as_str().strip_prefix(SUB_PATH))
    else {
        return Answer::json(404, Value::Null);
    };
    let mut headers = call.headers;
    headers.remove("transfer-encoding");
    let request = client
        .request(call.method, format!("http://localhost{rest}"))
        .headers(headers)
        .body(call.body);
    Answer::of(request.send().await)
        .await
        .unwrap_or_else(|error| Answer::json(502, error.to_string().into()))
}

impl Gitea {
    pub fn start() -> (Front, Self) {
        let dir = tempfile::tempdir().unwrap();
        let port = Port::take();
        let gitea = command(dir.path());
        let home = dir.path().join("home");
        let settings = SETTINGS
            .replace("@HOME@", home.to_str().unwrap())
            .replace("@ROOT@", &format!("{}{SUB_PATH}", port.origin));
        fs::write(home.join("app.ini"), settings).unwrap();
        // Gitea writes its secrets into it.
        fs::set_permissions(home.join("app.ini"), fs::Permissions::from_mode(0o666)).unwrap();
        Running::start(&mut gitea(&["migrate"])).wait().exits(0);
        let admin = [
            "--admin",
            "--username",
            ADMIN,
            "--password",
            PASSWORD,
            "--email",
            "keeper@example.test",
        ];
        Running::start(gitea(&["admin", "user", "create"]).args(admin))
            .wait()
            .exits(0);

        let server = Running::start(&mut gitea(&["web"]));
        let client = front::client()
            .unix_socket(home.join("socket"))
            .build()
            .unwrap();
        let proxy = client.clone();
        let front = port.serve(move |call| forward(proxy.clone(), call));
        let gitea = Self {
            _server: server,
            _dir: dir,
            caller: front.caller_with(client),
            tokens: 0.into(),
        };
        wait_until("Gitea answers", || {
            gitea.attempt(ADMIN, "GET", "/version", &Value::Null).0 == 200
        });
        gitea.populate();
        (front, gitea)
    }

    fn populate(&self) {
        for user in [MAINTAINER, STRANGER, BOT] {
            let email = format!("{user}@example.test");
            let account = json!({ "username": user, "email": email, "password": PASSWORD, "must_change_password": false });
            self.call(ADMIN, "POST", "/admin/users", account);
        }
        self.call(
            MAINTAINER,
            "POST",
            "/user/repos",
            json!({ "name": "widgets", "private": true }),
        );
        for (user, permission) in [(BOT, "write"), (STRANGER, "read")] {
            self.in_repo(
                "PUT",
                &format!("/collaborators/{user}"),
                json!({ "permission": permission }),
            );
        }
    }

    fn attempt(&self, user: &str, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let login = format!("Basic {}", STANDARD.encode(format!("{user}:{PASSWORD}")));
        self.caller.call(
            method,
            &format!("http://localhost/api/v1{path}"),
            &login,
            body,
        )
    }

    #[track_caller]
    fn call(&self, user: &str, method: &str, path: &str, body: Value) -> Value {
        let (status, answer) = self.attempt(user, method, path, &body);
        assert!(
            status < 300,
            "Gitea answered {method} {path} with {status}: {answer}"
        );
        answer
    }

    #[track_caller]
    fn in_repo(&self, method: &str, path: &str, body: Value) -> Value {
        self.call(MAINTAINER, method, &format!("{REPO}{path}"), body)
    }

    fn get(&self, path: &str) -> Vec<Value> {
        self.in_repo("GET", path, Value::Null)
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    /// `path` ends in `?` or `&`.
    fn pages(&self, path: &str) -> Vec<Value> {
        (1..)
            .map(|page| self.get(&format!("{path}page={page}")))
            .take_while(|page| !page.is_empty())
            .flatten()
            .collect()
    }
}

impl People for Gitea {
    fn issue_token(&self, user: &str, scopes: &[&str]) -> String {
        let name = format!("token {}", self.tokens.fetch_add(1, Ordering::Relaxed));
        let token = json!({ "name": name, "scopes": scopes });
        text(&self.call(user, "POST", &format!("/users/{user}/tokens"), token)["sha1"]).into()
    }

    fn pulls(&self) -> Vec<Value> {
        let names = |list: &Value, key: &str| -> Vec<Value> {
            list.as_array()
                .into_iter()
                .flatten()
                .map(|item| item[key].clone())
                .collect()
        };
        let mut pulls = self.pages("/pulls?state=all&sort=oldest&");
        pulls.sort_by_key(|pull| pull["number"].as_u64());
        let summary = |pull: &Value| {
            json!({
                "number": pull["number"], "head": pull["head"]["label"], "base": pull["base"]["label"],
                "title": pull["title"], "body": pull["body"], "draft": pull["draft"],
                "state": if pull["merged"] == true { json!("merged") } else { pull["state"].clone() },
                "labels": names(&pull["labels"], "name"), "reviewers": names(&pull["requested_reviewers"], "login"),
            })
        };
        pulls.iter().map(summary).collect()
    }

    fn write(&self, number: u64, user: &str, remark: Remark, body: &str) {
        let reviews = format!("{REPO}/pulls/{number}/reviews");
        let (path, body) = match remark {
            Remark::Comment => (
                format!("{REPO}/issues/{number}/comments"),
                json!({ "body": body }),
            ),
            Remark::ChangeRequest => (reviews, json!({ "event": "REQUEST_CHANGES", "body": body })),
            Remark::OnLine(path, line) => (
                reviews,
                json!({ "event": "COMMENT", "comments": [{ "path": path, "new_position": line, "body": body }] }),
            ),
        };
        self.call(user, "POST", &path, body);
    }

    fn comments(&self, number: u64) -> Vec<String> {
        let mut all = self.get(&format!("/issues/{number}/comments"));
        for review in self.pages(&format!("/pulls/{number}/reviews?")) {
            let on_lines = self.get(&format!(
                "/pulls/{number}/reviews/{}/comments",
                review["id"]
            ));
            all.extend([review].into_iter().chain(on_lines));
        }
        all.iter()
            .map(|remark| text(&remark["body"]).into())
            .collect()
    }

    fn set_ci(&self, commit: &str, name: &str, state: &str, log: &str) {
        let (state, log) = if state == "cancelled" {
            ("failure", "Has been cancelled")
        } else {
            (state, log)
        };
        self.in_repo(
            "POST",
            &format!("/statuses/{commit}"),
            json!({ "context": name, "state": state, "description": log }),
        );
    }

    fn statuses(&self, commit: &str) -> Vec<(String, String)> {
        let mut statuses = self.pages(&format!("/commits/{commit}/statuses?sort=highestindex&"));
        statuses.sort_by_key(|status| status["id"].as_u64());
        statuses
            .iter()
            .map(|status| {
                (
                    text(&status["context"]).into(),
                    text(&status["status"]).into(),
                )
            })
            .collect()
    }

    fn merge(&self, number: u64) {
        let pull = format!("/pulls/{number}");
        if let Some(title) =
            text(&self.in_repo("GET", &pull, Value::Null)["title"]).strip_prefix("WIP: ")
        {
            self.in_repo("PATCH", &pull, json!({ "title": title }));
        }
        wait_until("Gitea finds the pull request mergeable", || {
            let (status, answer) = self.attempt(
                MAINTAINER,
                "POST",
                &format!("{REPO}{pull}/merge"),
                &json!({ "Do": "merge" }),
            );
            assert!(
                status == 200 || answer.to_string().contains("try again later"),
                "{status} {answer}"
            );
            status == 200
        });
    }

    fn close(&self, number: u64) {
        self.in_repo(
            "PATCH",
            &format!("/pulls/{number}"),
            json!({ "state": "closed" }),
        );
    }

    fn add_label(&self, name: &str) {
        self.in_repo(
            "POST",
            "/labels",
            json!({ "name": name, "color": "#00aa00" }),
        );
    }

    fn protect(&self, protection: Protection) {
        if let Some(only) = protection.only {
            let settings = json!({ "has_pull_requests": true, "default_merge_style": only, "allow_squash_merge": only == "squash",
                "allow_merge_commits": only == "merge", "allow_rebase": only == "rebase", "allow_rebase_explicit": false, "allow_fast_forward_only_merge": false });
            self.in_repo("PATCH", "", settings);
        }
        let rule = json!({ "rule_name": "main", "enable_push": true, "enable_push_whitelist": true, "push_whitelist_usernames": [MAINTAINER],
            "enable_status_check": !protection.checks.is_empty(), "status_check_contexts": protection.checks, "block_on_outdated_branch": protection.must_be_current });
        self.in_repo("POST", "/branch_protections", rule);
    }

    fn forbid_pushes(&self, prefix: &str) {
        self.in_repo(
            "POST",
            "/branch_protections",
            json!({ "rule_name": format!("{prefix}/**") }),
        );
    }

    fn label_issue(&self, number: u64, user: &str, label: &str) {
        let allow = |right: &str| {
            self.in_repo(
                "PUT",
                &format!("/collaborators/{STRANGER}"),
                json!({ "permission": right }),
            )
        };
        allow("write");
        self.call(
            user,
            "POST",
            &format!("{REPO}/issues/{number}/labels"),
            json!({ "labels": [label] }),
        );
        allow("read");
    }

    fn issue_comments(&self, number: u64) -> Vec<String> {
        self.get(&format!("/issues/{number}/comments"))
            .iter()
            .map(|it| text(&it["body"]).into())
            .collect()
    }

    fn threads(&self, number: u64) -> Vec<(String, String)> {
        let reviews = self.pages(&format!("/pulls/{number}/reviews?"));
        let all = reviews.iter().flat_map(|review| {
            self.get(&format!(
                "/pulls/{number}/reviews/{}/comments",
                review["id"]
            ))
        });
        all.map(|it| {
            (
                format!("{}:{}", text(&it["path"]), it["position"]),
                text(&it["body"]).into(),
            )
        })
        .collect()
    }

    fn open_issue(&self, title: &str, body: &str, labels: &[&str]) -> u64 {
        let id = |name: &&str| {
            let find = || {
                self.pages("/labels?")
                    .into_iter()
                    .find(|label| label["name"] == *name)
            };
            let label = find().or_else(|| {
                self.add_label(name);
                find()
            });
            label.unwrap()["id"].clone()
        };
        let issue = json!({ "title": title, "body": body, "labels": labels.iter().map(id).collect::<Value>() });
        self.in_repo("POST", "/issues", issue)["number"]
            .as_u64()
            .unwrap()
    }

    fn issue_is_open(&self, number: u64) -> bool {
        self.in_repo("GET", &format!("/issues/{number}"), Value::Null)["state"] == "open"
    }

    fn close_issue(&self, number: u64) {
        self.in_repo(
            "PATCH",
            &format!("/issues/{number}"),
            json!({ "state": "closed" }),
        );
    }

    fn switch_off_issues(&self) {
        self.in_repo("PATCH", "", json!({ "has_issues": false }));
    }
}
