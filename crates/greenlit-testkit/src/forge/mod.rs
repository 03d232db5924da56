//! A forge on loopback with one private repository, and the people who use it: a real Gitea, or a
//! fake of GitHub or GitLab. Every method is synchronous, and panics if the forge refuses.

mod fake;
mod front;
mod gitea;

use std::sync::Arc;

use serde_json::Value;

use self::fake::{Fake, Flavour};
use self::front::Front;
pub use self::front::{Exchange, Fault, Hold};
use self::gitea::Gitea;

/// Owns the repository.
pub const MAINTAINER: &str = "maintainer";
/// May read and comment.
pub const STRANGER: &str = "stranger";
/// May push, and is no administrator.
pub const BOT: &str = "bot";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Who {
    Maintainer,
    Stranger,
}

/// What the maintainer asks of merges into `main`.
#[derive(Clone, Default)]
pub struct Protection {
    /// On GitLab, any name means that the pipeline must succeed.
    pub checks: &'static [&'static str],
    pub must_be_current: bool,
    /// `squash`, `merge` or `rebase`. GitLab has no `rebase`.
    pub only: Option<&'static str>,
    /// Only the fakes have one.
    pub has_queue: bool,
}

enum Remark<'a> {
    Comment,
    ChangeRequest,
    OnLine(&'a str, u64),
}

/// What people do on a forge, and see there.
trait People: Send + Sync {
    fn issue_token(&self, user: &str, scopes: &[&str]) -> String;
    fn pulls(&self) -> Vec<Value>;
    fn write(&self, number: u64, user: &str, remark: Remark, body: &str);
    fn comments(&self, number: u64) -> Vec<String>;
    fn set_ci(&self, commit: &str, name: &str, state: &str, log: &str);
    fn statuses(&self, commit: &str) -> Vec<(String, String)>;
    fn merge(&self, number: u64);
    fn close(&self, number: u64);
    fn add_label(&self, name: &str);
    fn protect(&self, protection: Protection);
    fn forbid_pushes(&self, prefix: &str);
    fn label_issue(&self, number: u64, user: &str, label: &str);
    fn issue_comments(&self, number: u64) -> Vec<String>;
    /// What was written on lines, each with the place of its thread.
    fn threads(&self, number: u64) -> Vec<(String, String)>;
    fn open_issue(&self, title: &str, body: &str, labels: &[&str]) -> u64;
    fn issue_is_open(&self, number: u64) -> bool;
    fn close_issue(&self, number: u64);
    fn switch_off_issues(&self);
}

/// It stops when dropped.
pub struct Hosted {
    kind: &'static str,
    front: Front,
    people: Arc<dyn People>,
    fake: Option<Arc<Fake>>,
    path: &'static str,
    api_path: &'static str,
    bot: String,
    read_only: String,
    maintainer: String,
}

impl Hosted {
    /// Served under a sub-path. It needs `scripts/install-tools`.
    pub fn gitea() -> Self {
        let (front, gitea) = Gitea::start();
        let scopes: [&[&str]; 2] = [
            &["write:repository", "write:issue", "read:user"],
            &["read:repository", "read:issue", "read:user"],
        ];
        Self::new(
            "gitea",
            front,
            Arc::new(gitea),
            [gitea::PATH, gitea::API_PATH],
            scopes,
        )
    }

    /// Laid out as GitHub Enterprise is. The bot's token is a classic one, and the read-only token
    /// is fine-grained.
    pub fn github() -> Self {
        Self::fake("github", Flavour::GitHub, [&["repo"], &["contents=read"]])
    }

    /// The project is in a subgroup.
    pub fn gitlab() -> Self {
        Self::fake(
            "gitlab",
            Flavour::GitLab,
            [&["api"], &["read_api", "read_repository"]],
        )
    }

    fn fake(kind: &'static str, flavour: Flavour, scopes: [&[&str]; 2]) -> Self {
        let (front, fake) = Fake::start(flavour);
        Self {
            fake: Some(fake.clone()),
            ..Self::new(
                kind,
                front,
                fake,
                [flavour.path(), flavour.api_path()],
                scopes,
            )
        }
    }

    fn new(
        kind: &'static str,
        front: Front,
        people: Arc<dyn People>,
        [path, api_path]: [&'static str; 2],
        [write, read]: [&[&str]; 2],
    ) -> Self {
        let [bot, read_only, maintainer] = [(BOT, write), (BOT, read), (MAINTAINER, write)]
            .map(|(user, scopes)| people.issue_token(user, scopes));
        Self {
            kind,
            front,
            people,
            fake: None,
            path,
            api_path,
            bot,
            read_only,
            maintainer,
        }
    }

    pub fn kind(&self) -> &'static str {
        self.kind
    }

    /// The repository's web address.
    pub fn url(&self) -> String {
        format!("{}{}", self.front.origin(), self.path)
    }

    /// The bot's.
    pub fn token(&self) -> String {
        self.bot.clone()
    }

    /// The bot's too, but with scopes that only read.
    pub fn read_only_token(&self) -> String {
        self.read_only.clone()
    }

    /// A new token, with scopes as this forge names them. On GitHub, ones like `contents=write`
    /// make it fine-grained.
    pub fn token_of(&self, user: &str, scopes: &[&str]) -> String {
        self.people.issue_token(user, scopes)
    }

    /// For git, with the maintainer's login in it.
    pub fn push_url(&self) -> String {
        format!(
            "{}.git",
            self.url()
                .replacen("://", &format!("://{MAINTAINER}:{}@", self.maintainer), 1)
        )
    }

    /// Oldest first, each `{number, head, base, title, body, state, draft, labels, reviewers}`. A
    /// title comes without its draft prefix.
    pub fn pulls(&self) -> Vec<Value> {
        let mut pulls = self.people.pulls();
        for pull in &mut pulls {
            let title = pull["title"].as_str().unwrap();
            pull["title"] = ["WIP: ", "Draft: "]
                .iter()
                .find_map(|it| title.strip_prefix(it))
                .unwrap_or(title)
                .into();
        }
        pulls
    }

    pub fn comment(&self, number: u64, who: Who, body: &str) {
        self.people.write(
            number,
            if who == Who::Maintainer {
                MAINTAINER
            } else {
                STRANGER
            },
            Remark::Comment,
            body,
        );
    }

    /// By the maintainer.
    pub fn comment_on_line(&self, number: u64, path: &str, line: u64, body: &str) {
        self.people
            .write(number, MAINTAINER, Remark::OnLine(path, line), body);
    }

    /// By the maintainer. On GitLab that is a note with the text, and then a note of GitLab's own.
    pub fn request_changes(&self, number: u64, body: &str) {
        self.people
            .write(number, MAINTAINER, Remark::ChangeRequest, body);
    }

    /// The text of every comment and review that has any, by anyone.
    pub fn comments(&self, number: u64) -> Vec<String> {
        self.people
            .comments(number)
            .into_iter()
            .filter(|body| !body.is_empty())
            .collect()
    }

    /// A new run of a check: a check run on GitHub, a status on Gitea, a pipeline's job on GitLab.
    #[track_caller]
    pub fn set_ci(&self, commit: &str, name: &str, state: &str) {
        assert!(
            matches!(state, "success" | "failure" | "pending" | "cancelled"),
            "{state} is not a state"
        );
        self.people.set_ci(commit, name, state, "");
    }

    /// On Gitea, which has no runner here, the log is the status's description.
    pub fn fail_ci(&self, commit: &str, name: &str, log: &str) {
        self.people.set_ci(commit, name, "failure", log);
    }

    pub fn protect(&self, protection: Protection) {
        self.people.protect(protection);
    }

    /// To the branches under this folder.
    pub fn forbid_pushes(&self, prefix: &str) {
        self.people.forbid_pushes(prefix);
    }

    /// The label must exist. The stranger has the right to do this only for the moment.
    pub fn label_issue(&self, number: u64, who: Who, label: &str) {
        self.people.label_issue(
            number,
            if who == Who::Maintainer {
                MAINTAINER
            } else {
                STRANGER
            },
            label,
        );
    }

    pub fn issue_comments(&self, number: u64) -> Vec<String> {
        self.people.issue_comments(number)
    }

    /// What has been written in the thread at `path:line`.
    pub fn thread(&self, number: u64, place: &str) -> Vec<String> {
        self.people
            .threads(number)
            .into_iter()
            .filter(|(at, _)| at == place)
            .map(|(_, body)| body)
            .collect()
    }

    /// The pull requests that wait in a fake's merge queue.
    pub fn queued(&self) -> Vec<u64> {
        self.fake.as_ref().unwrap().queued()
    }

    /// Has a fake merge all that are in its queue, or drop them.
    pub fn run_queue(&self, passes: bool) {
        self.fake.as_ref().unwrap().run_queue(passes);
    }

    /// Installs the app 7, `helper`, on the fake of GitHub, and gives its private key. Its tokens last this long.
    pub fn install_app(&self, rights: &[&str], seconds: i64) -> String {
        self.fake.as_ref().unwrap().install_app(rights, seconds)
    }

    /// Withholds the answer to the next push that moves this branch.
    pub fn hold_next_push(&self, branch: &str) -> Hold {
        self.front.hold_next(Some(branch))
    }

    /// The name and state of everything that was ever reported on a commit, oldest first, in the
    /// words of `set_ci`.
    pub fn statuses(&self, commit: &str) -> Vec<(String, String)> {
        self.people.statuses(commit)
    }

    /// By the maintainer, with a merge commit.
    pub fn merge_by_hand(&self, number: u64) {
        self.people.merge(number);
    }

    pub fn close_by_hand(&self, number: u64) {
        self.people.close(number);
    }

    pub fn add_label(&self, name: &str) {
        self.people.add_label(name);
    }

    /// By the maintainer, who creates the labels that are missing. Except on GitLab, it takes a
    /// number that a pull request would have had.
    pub fn open_issue(&self, title: &str, body: &str, labels: &[&str]) -> u64 {
        self.people.open_issue(title, body, labels)
    }

    pub fn issue_is_open(&self, number: u64) -> bool {
        self.people.issue_is_open(number)
    }

    pub fn close_issue(&self, number: u64) {
        self.people.close_issue(number);
    }

    pub fn switch_off_issues(&self) {
        self.people.switch_off_issues();
    }

    /// Withholds the answer to the next merge that succeeds.
    pub fn hold_next_merge(&self) -> Hold {
        self.front.hold_next(None)
    }

    /// Spoils one later call: the next with this method whose path ends so.
    pub fn inject(&self, method: &str, path_end: &str, fault: Fault) {
        self.front.inject(method, path_end, fault);
    }

    /// How many injected faults no call has met yet.
    pub fn clear_faults(&self) -> usize {
        self.front.clear_faults()
    }

    pub fn faults_left(&self) -> usize {
        self.front.faults_left()
    }

    /// The calls that reached the API so far.
    pub fn exchanges(&self) -> Vec<Exchange> {
        self.front
            .exchanges()
            .into_iter()
            .filter(|exchange| exchange.path.contains("/api/"))
            .collect()
    }

    /// Any other call to the API, which must succeed. `path` starts after the API's own, as `/user`
    /// does.
    #[track_caller]
    pub fn call(&self, token: &str, method: &str, path: &str, body: Value) -> Value {
        let url = format!("{}{}{path}", self.front.origin(), self.api_path);
        let (status, answer) =
            self.front
                .caller()
                .call(method, &url, &format!("Bearer {token}"), &body);
        assert!(status < 300, "{method} {path}: {status} {answer}");
        answer
    }
}
