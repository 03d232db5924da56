//! The bare repository under a fake.

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use axum::http::HeaderMap;

use crate::forge::front::{Answer, Call};

pub struct Bare {
    dir: tempfile::TempDir,
    /// The first answer of each fetch in version 2 of the protocol. It names no ref, and so never
    /// changes.
    capabilities: OnceLock<Answer>,
}

impl Bare {
    pub fn new() -> Self {
        let bare = Self {
            dir: tempfile::tempdir().unwrap(),
            capabilities: OnceLock::new(),
        };
        bare.ask(&[
            "init",
            "--quiet",
            "--bare",
            "--template=",
            "--initial-branch=main",
        ])
        .expect("git runs");
        bare
    }

    fn git_dir(&self) -> PathBuf {
        self.dir.path().join("repo.git")
    }

    fn git(&self) -> Command {
        let mut git = Command::new("git");
        git.env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .current_dir(self.dir.path());
        git.env("HOME", self.dir.path())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_DIR", self.git_dir());
        git.args([
            "-c",
            "user.name=The Forge",
            "-c",
            "user.email=forge@example.test",
            "-c",
            "receive.autogc=false",
        ]);
        git
    }

    /// `None` if git fails.
    fn ask(&self, args: &[&str]) -> Option<String> {
        let output = self.git().args(args).output().expect("git runs");
        output
            .status
            .success()
            .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    /// Nothing ever packs the refs, so each is a file.
    pub fn tip(&self, branch: &str) -> Option<String> {
        let id =
            std::fs::read_to_string(self.git_dir().join(format!("refs/heads/{branch}"))).ok()?;
        Some(id.trim().to_owned())
    }

    /// The commit that a full id or a branch names.
    pub fn commit(&self, name: &str) -> Option<String> {
        self.ask(&[
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ])
    }

    pub fn has(&self, branch: &str, commit: &str) -> bool {
        self.ask(&[
            "merge-base",
            "--is-ancestor",
            commit,
            &format!("refs/heads/{branch}"),
        ])
        .is_some()
    }

    /// The commit that brought `head` into `base`, if one did after `since`.
    pub fn landing(&self, head: &str, since: &str, base: &str) -> Option<String> {
        let has_head = |commit: &&str| {
            self.ask(&["merge-base", "--is-ancestor", head, commit])
                .is_some()
        };
        if has_head(&since) {
            return None;
        }
        let later = self.ask(&[
            "rev-list",
            "--first-parent",
            "--reverse",
            &format!("{since}..{base}"),
        ])?;
        later.lines().find(has_head).map(Into::into)
    }

    /// Each ends with a NUL.
    pub fn messages(&self, since: Option<&str>, tip: &str) -> String {
        let range = since.map_or(tip.into(), |since| format!("{since}..{tip}"));
        self.ask(&["log", "-z", "--format=%B", &range]).unwrap()
    }

    /// `None` on a conflict.
    pub fn merged_tree(&self, base: &str, head: &str) -> Option<String> {
        self.ask(&["merge-tree", "--write-tree", base, head])
    }

    pub fn commit_tree(&self, tree: &str, parents: &[&str], message: &str) -> String {
        let parents = parents.iter().flat_map(|parent| ["-p", parent]);
        self.ask(
            &["commit-tree", tree, "-m", message]
                .into_iter()
                .chain(parents)
                .collect::<Vec<_>>(),
        )
        .unwrap()
    }

    /// `None` on a conflict.
    pub fn rebased(&self, base: &str, head: &str) -> Option<String> {
        let commits = self.ask(&[
            "rev-list",
            "--reverse",
            "--no-merges",
            &format!("{base}..{head}"),
        ])?;
        commits.lines().try_fold(base.to_owned(), |tip, commit| {
            let beside = self.commit_tree(
                &format!("{tip}^{{tree}}"),
                &[&format!("{commit}^")],
                "The base",
            );
            let message = self.ask(&["log", "-1", "--format=%B", commit])?;
            Some(self.commit_tree(&self.merged_tree(&beside, commit)?, &[&tip], &message))
        })
    }

    pub fn forbid_pushes(&self, prefix: &str) {
        use std::os::unix::fs::PermissionsExt;
        let hook = self.git_dir().join("hooks/pre-receive");
        let script = format!(
            "#!/bin/sh\nif grep -q refs/heads/{prefix}/; then echo 'GH013: Repository rule violations found'; exit 1; fi\n"
        );
        std::fs::create_dir_all(self.git_dir().join("hooks")).unwrap();
        std::fs::write(&hook, script).unwrap();
        std::fs::set_permissions(&hook, std::fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn set(&self, name: &str, commit: &str) {
        self.ask(&["update-ref", name, commit]).unwrap();
    }

    /// `rest` is the path after the repository's own.
    pub fn serve(&self, call: &Call, rest: &str, user: &str) -> Answer {
        // Most calls are these two, for which `git http-backend` would start three programs each.
        let is_plain_v2 = call.header("git-protocol") == "version=2"
            && call.header("content-encoding").is_empty();
        match (rest, call.uri.query()) {
            ("/info/refs", Some("service=git-upload-pack")) if is_plain_v2 => self
                .capabilities
                .get_or_init(|| self.http_backend(call, rest, user))
                .clone(),
            ("/git-upload-pack", None) if is_plain_v2 => self.upload_pack(call),
            _ => self.http_backend(call, rest, user),
        }
    }

    fn git_given(&self, call: &Call) -> Command {
        let mut input = tempfile::tempfile().unwrap();
        input
            .write_all(&call.body)
            .and_then(|()| input.rewind())
            .unwrap();
        let mut git = self.git();
        git.stdin(input)
            .env("GIT_PROTOCOL", call.header("git-protocol"));
        git
    }

    fn upload_pack(&self, call: &Call) -> Answer {
        let output = self
            .git_given(call)
            .args(["upload-pack", "--stateless-rpc"])
            .arg(self.git_dir())
            .output()
            .unwrap();
        Answer {
            status: 200,
            headers: HeaderMap::new(),
            body: output.stdout.into(),
        }
        .with("content-type", "application/x-git-upload-pack-result")
    }

    fn http_backend(&self, call: &Call, rest: &str, user: &str) -> Answer {
        let mut git = self.git_given(call);
        git.arg("http-backend")
            .env("GIT_PROJECT_ROOT", self.git_dir())
            .envs([
                ("GIT_HTTP_EXPORT_ALL", "1"),
                ("PATH_INFO", rest),
                ("REMOTE_USER", user),
                ("REQUEST_METHOD", call.method.as_str()),
                ("QUERY_STRING", call.uri.query().unwrap_or_default()),
                ("CONTENT_TYPE", call.header("content-type")),
                ("HTTP_CONTENT_ENCODING", call.header("content-encoding")),
            ]);
        let output = git.output().unwrap().stdout;
        let end = output
            .windows(4)
            .position(|bytes| bytes == b"\r\n\r\n")
            .expect("CGI headers");
        let mut answer = Answer {
            status: 200,
            headers: HeaderMap::new(),
            body: output[end + 4..].to_vec().into(),
        };
        for (name, value) in String::from_utf8_lossy(&output[..end])
            .lines()
            .filter_map(|line| line.split_once(": "))
        {
            match name {
                "Status" => answer.status = value[..3].parse().unwrap(),
                _ => answer = answer.with(name, value),
            }
        }
        answer
    }
}
