//! What every forge must do. Each test target runs it on the forges that it has.

pub mod hosted;
pub mod issues;
pub mod merges;
pub mod pulls;
pub mod rules;

use std::path::PathBuf;

use greenlit_core::ids::ObjectId;
use greenlit_forge::{Forge, Local, Merge, Method, NewPull, Site, connect};
use greenlit_git::Repo;
use greenlit_net::Route;
use greenlit_testkit::World;
use greenlit_testkit::forge::Hosted;
use serde_json::Value;

/// A test for each case. `$run` is given a closure that takes a [`Bench`].
macro_rules! cases {
    ($run:path; $($module:ident: $($case:ident)*;)*) => {$($(
        #[tokio::test]
        async fn $case() {
            $run(crate::contract::$module::$case).await;
        }
    )*)*};
}

macro_rules! for_every_forge {
    ($run:path) => {
        crate::contract::cases! { $run;
            pulls:
                access_gives_a_remote_that_git_can_use
                opening_twice_gives_one_pull_with_the_newer_text
                a_closed_pull_stays_closed_and_is_not_reused
                a_review_is_posted_once_for_each_key
                its_own_status_is_not_ci;
            merges:
                a_squash_lands_once
                a_merge_keeps_history_and_readies_a_draft
                only_the_named_head_is_merged
                a_conflict_merges_nothing
                a_merge_by_a_person_is_noticed
                pulls_whose_merges_were_pushed_can_be_reviewed_and_closed;
        }
    };
}

macro_rules! for_hosted_forges {
    ($run:path) => {
        crate::contract::for_every_forge!($run);
        crate::contract::cases! { $run;
            hosted:
                a_token_that_lacks_a_right_is_told_which
                labels_and_reviewers_that_cannot_be_set_are_named
                text_is_cut_to_the_limits_and_never_runs
                every_page_of_comments_is_read
                only_the_newest_run_of_each_name_counts
                a_lost_answer_repeats_no_write
                a_merge_whose_caller_died_is_found
                a_merge_against_the_rules_is_forbidden
                a_reply_goes_into_its_thread_once;
            rules:
                a_required_check_is_waited_for_and_its_own_status_is_none
                a_cancelled_check_is_no_failure_and_a_failure_has_its_log
                a_head_that_must_be_current_is_found_behind
                a_base_that_has_moved_merges_nothing
                a_push_against_the_rules_is_no_outage;
            issues:
                a_label_gives_its_open_issues_oldest_first_and_no_pull
                a_label_is_one_whole_name_in_any_letter_case
                a_number_that_is_no_issue_is_refused
                a_label_has_who_gave_it_last_and_a_comment_is_made_once
                issues_that_are_switched_off_are_not_an_empty_list
                a_token_that_may_not_read_issues_is_told_the_right
                a_merge_closes_the_issues_that_the_body_says_it_closes
                a_body_that_is_cut_still_closes_its_issues
                only_gitea_closes_an_issue_on_a_merge_into_another_branch
                a_pushed_commit_closes_the_issue_that_its_message_names;
        }
    };
}

pub(crate) use {cases, for_every_forge, for_hosted_forges};

/// A forge whose `main` has one commit, greenlit's repository, and a person with a clone of their
/// own.
pub struct Bench {
    pub forge: Box<dyn Forge>,
    pub repo: Repo,
    pub server: Option<Hosted>,
    world: World,
}

pub fn site(server: &Hosted) -> Site {
    Site::new(Some(server.kind().parse().unwrap()), &server.url(), None).unwrap()
}

pub fn new_pull(head: &str) -> NewPull {
    NewPull {
        head: head.into(),
        base: "main".into(),
        title: "A title".into(),
        body: "A body".into(),
        ..NewPull::default()
    }
}

impl Bench {
    /// With no server, the forge is the local one.
    pub async fn new(server: Option<Hosted>) -> Self {
        let world = World::new("", &[("file", "first\n")]);
        let repo = Repo::discover(&world.repo, &world.env.clone().into_iter().collect())
            .await
            .unwrap();
        world.sh("git config receive.denyCurrentBranch updateInstead && git clone -q . ../person");
        let forge = match &server {
            Some(server) => {
                world.sh(&format!(
                    "cd ../person && git remote set-url origin {} && git push -q origin main",
                    server.push_url()
                ));
                connect(&site(server), &server.token(), &Route::default()).unwrap()
            }
            None => Box::new(Local {
                repo: repo.clone(),
                file: world.state.join("pulls.json"),
                signs: false,
            }),
        };
        Self {
            forge,
            repo,
            server,
            world,
        }
    }

    pub fn server(&self) -> &Hosted {
        self.server.as_ref().unwrap()
    }

    pub fn with_token(&self, token: &str) -> Box<dyn Forge> {
        connect(&site(self.server()), token, &Route::default()).unwrap()
    }

    /// A shell line in the person's clone, which has just fetched.
    #[track_caller]
    pub fn person(&self, line: &str) -> String {
        self.world
            .sh(&format!("cd ../person && git fetch -q --prune && {line}"))
    }

    /// A commit on the branch, which starts from `main` if it is new.
    pub fn push(&self, branch: &str, file: &str, text: &str) -> ObjectId {
        let start = format!("$(git rev-parse -q --verify 'origin/{branch}' || echo origin/main)");
        let commit = format!(
            "git checkout -q --detach {start} && echo {text} >{file} && git add -A && git commit -qm {text}"
        );
        self.person(&format!(
            "{commit} && git push -q origin 'HEAD:refs/heads/{branch}' && git rev-parse HEAD"
        ))
        .parse()
        .unwrap()
    }

    pub fn tip(&self, branch: &str) -> ObjectId {
        self.person(&format!("git rev-parse 'origin/{branch}'"))
            .parse()
            .unwrap()
    }

    /// A new branch with a file of the same name, and its pull request.
    pub async fn propose(&self, branch: &str) -> (u64, ObjectId) {
        let head = self.push(branch, branch, "new");
        (
            self.forge
                .open_pull(&new_pull(branch))
                .await
                .unwrap()
                .0
                .number,
            head,
        )
    }

    pub async fn squash(&self, number: u64, head: &ObjectId) -> Merge {
        self.forge
            .merge(greenlit_forge::MergeRequest {
                number,
                head,
                base: None,
                method: Method::Squash,
                title: "The subject",
                message: "The message",
            })
            .await
            .unwrap()
    }

    /// Where the local forge keeps its pull requests.
    pub fn file(&self) -> PathBuf {
        self.world.state.join("pulls.json")
    }

    /// Each has at least `title` and `body`.
    pub fn pulls(&self) -> Vec<Value> {
        self.server.as_ref().map_or_else(
            || {
                let file = std::fs::read(self.file()).unwrap();
                serde_json::from_slice::<Value>(&file).unwrap()["pulls"]
                    .as_array()
                    .unwrap()
                    .clone()
            },
            Hosted::pulls,
        )
    }

    /// All that was written on the first pull request.
    pub fn written(&self) -> Vec<String> {
        let reviews = || {
            self.pulls()[0]["reviews"]
                .as_object()
                .unwrap()
                .values()
                .map(Value::to_string)
                .collect()
        };
        self.server
            .as_ref()
            .map_or_else(reviews, |server| server.comments(1))
    }
}
