//! Issues, which only a forge with a server has.

use greenlit_forge::{Error, Issue, Merge, Method, NewPull};
use greenlit_testkit::forge::{BOT, MAINTAINER};
use greenlit_testkit::wait_until;

use super::{Bench, new_pull};

pub async fn labelled(bench: &Bench, label: &str) -> Vec<u64> {
    bench
        .forge
        .issues(label)
        .await
        .unwrap()
        .iter()
        .map(|issue| issue.number)
        .collect()
}

#[track_caller]
pub fn refusal<T: std::fmt::Debug>(result: Result<T, Error>) -> String {
    let Err(Error::Refused(why)) = result else {
        panic!("not refused: {result:?}")
    };
    why
}

/// Opens a pull request with this body, or gives it to the one that is open, and merges it.
pub async fn merge_with(bench: &Bench, new: NewPull, body: String, method: Method) {
    let head = bench.push(&new.head, &new.head, "merged");
    let (pull, _) = bench
        .forge
        .open_pull(&NewPull {
            body,
            ..new.clone()
        })
        .await
        .unwrap();
    let merge = bench
        .forge
        .merge(greenlit_forge::MergeRequest {
            number: pull.number,
            head: &head,
            base: None,
            method,
            title: "The subject",
            message: "The message",
        })
        .await
        .unwrap();
    assert_eq!(merge, Merge::Done(bench.tip(&new.base)));
}

pub async fn a_label_gives_its_open_issues_oldest_first_and_no_pull(bench: &Bench) {
    let server = bench.server();
    let first = server.open_issue("\"First\" <ü>", "Two\n\nlines & more", &["bug", "ready"]);
    let closed = server.open_issue("Closed", "", &["ready"]);
    server.close_issue(closed);
    server.open_issue("Another label", "", &["ready soon"]);
    bench.push("work", "work", "new");
    let (_, notes) = bench
        .forge
        .open_pull(&NewPull {
            labels: vec!["ready".into()],
            ..new_pull("work")
        })
        .await
        .unwrap();
    assert!(notes.is_empty(), "{notes:?}");
    let later =
        [1, 2, 3, 4, 5, 6].map(|n| server.open_issue(&format!("Later {n}"), "", &["ready"]));

    let issue = |number: u64, title: &str, body: &str| {
        let under = if server.kind() == "gitlab" {
            "-/issues"
        } else {
            "issues"
        };
        let url = format!("{}/{under}/{number}", server.url());
        Issue {
            number,
            title: title.into(),
            body: body.into(),
            author: MAINTAINER.into(),
            url,
            is_open: true,
            updated: None,
        }
    };
    let mut expected = vec![issue(first, "\"First\" <ü>", "Two\n\nlines & more")];
    expected.extend(
        (1..)
            .zip(later)
            .map(|(n, number)| issue(number, &format!("Later {n}"), "")),
    );
    let untimed = |issue: Issue| Issue {
        updated: None,
        ..issue
    };
    assert_eq!(
        Vec::from_iter(
            bench
                .forge
                .issues("ready")
                .await
                .unwrap()
                .into_iter()
                .map(untimed)
        ),
        expected
    );
    assert_eq!(
        untimed(bench.forge.issue(first).await.unwrap()),
        expected[0]
    );
    assert_eq!(
        untimed(bench.forge.issue(closed).await.unwrap()),
        Issue {
            is_open: false,
            ..issue(closed, "Closed", "")
        }
    );
}

pub async fn a_label_is_one_whole_name_in_any_letter_case(bench: &Bench) {
    let server = bench.server();
    server.open_issue("No label", "", &[]);
    let both = server.open_issue("Both", "", &["a", "b"]);
    for missing in ["missing", "", " ", "a,b", "None", "any", "*"] {
        assert_eq!(labelled(bench, missing).await, [0; 0], "{missing}");
    }
    // GitLab allows no comma in a label.
    let commas = ["a,b"].into_iter().filter(|_| server.kind() != "gitlab");
    for name in ["good first issue", "área/c++ & #1", "None", "Any", "12"]
        .into_iter()
        .chain(commas)
    {
        let number = server.open_issue(name, "", &[name]);
        assert_eq!(labelled(bench, name).await, [number], "{name}");
        assert_eq!(
            labelled(bench, &name.to_uppercase()).await,
            [number],
            "{name}"
        );
    }
    let upper = server.open_issue("Upper", "", &["A"]);
    let twice = server.open_issue("Twice", "", &["a", "A"]);
    assert_eq!(labelled(bench, "a").await, [both, upper, twice]);
}

pub async fn a_number_that_is_no_issue_is_refused(bench: &Bench) {
    let (number, _) = bench.propose("work").await;
    // GitLab counts the two apart.
    let is_apart = bench.server().kind() == "gitlab";
    let why = if is_apart {
        "there is no issue 1"
    } else {
        "#1 is a pull request, not an issue"
    };
    assert_eq!(refusal(bench.forge.issue(number).await), why);
    assert_eq!(refusal(bench.forge.issue(99).await), "there is no issue 99");
    assert_eq!(
        bench.server().open_issue("Next", "", &[]),
        if is_apart { 1 } else { 2 }
    );
}

pub async fn issues_that_are_switched_off_are_not_an_empty_list(bench: &Bench) {
    let number = bench.server().open_issue("Hidden", "", &["ready"]);
    bench.server().switch_off_issues();
    for why in [
        refusal(bench.forge.issues("ready").await),
        refusal(bench.forge.issue(number).await),
    ] {
        assert!(why.contains("has issues switched off"), "{why}");
    }
}

pub async fn a_token_that_may_not_read_issues_is_told_the_right(bench: &Bench) {
    let server = bench.server();
    let number = bench.server().open_issue("One", "", &["ready"]);
    let (lacking, right, named): (&[&str], _, _) = match server.kind() {
        "github" => (
            &["contents=write", "pull_requests=write"],
            "issues=read",
            "read access to Issues",
        ),
        "gitea" => (
            &["write:repository", "read:user"],
            "read:issue",
            "`read:issue`",
        ),
        _ => (&["write_repository"], "api", "`api`"),
    };
    let forge = bench.with_token(&server.token_of(BOT, lacking));
    for error in [
        forge.issues("ready").await.unwrap_err(),
        forge.issue(number).await.unwrap_err(),
    ] {
        let Error::Denied { what, remedy } = error else {
            panic!("{error:?}")
        };
        assert!(
            what.starts_with("the token may not read issues") && remedy.contains(named),
            "{what}: {remedy}"
        );
    }
    let forge = bench.with_token(&server.token_of(BOT, &[lacking, &[right]].concat()));
    assert_eq!(
        forge.issues("ready").await.unwrap(),
        [forge.issue(number).await.unwrap()]
    );
}

pub async fn a_merge_closes_the_issues_that_the_body_says_it_closes(bench: &Bench) {
    let server = bench.server();
    for (branch, method) in [("squashed", Method::Squash), ("merged", Method::Merge)] {
        let [one, two, mentioned] =
            ["One", "Two", "Mentioned"].map(|title| server.open_issue(title, "", &[]));
        // The lines also count when they come with an edit.
        if method == Method::Merge {
            bench.propose(branch).await;
        }
        let body =
            format!("Like #{mentioned} and #{one}\n\n/close\nCloses #{one}\nCloses #{two}\n\nMore");
        assert!(server.issue_is_open(one));
        merge_with(bench, new_pull(branch), body, method).await;
        assert_eq!(
            [one, two, mentioned].map(|number| server.issue_is_open(number)),
            [false, false, true]
        );
        assert!(!bench.forge.issue(one).await.unwrap().is_open);
    }
}

pub async fn a_body_that_is_cut_still_closes_its_issues(bench: &Bench) {
    let server = bench.server();
    let [quoted, closed] = ["Quoted", "Closed"].map(|title| server.open_issue(title, "", &[]));
    let body = format!(
        "```\n{}\nCloses #{quoted}\n```\n\nCloses #{closed}\n",
        "long ".repeat(60_000)
    );
    merge_with(bench, new_pull("work"), body, Method::Squash).await;
    assert!(server.pulls()[0]["body"].as_str().unwrap().ends_with('…'));
    assert_eq!(
        [quoted, closed].map(|number| server.issue_is_open(number)),
        [true, false]
    );
}

pub async fn only_gitea_closes_an_issue_on_a_merge_into_another_branch(bench: &Bench) {
    let server = bench.server();
    let number = bench.server().open_issue("One", "", &[]);
    bench.push("side", "side", "new");
    let new = NewPull {
        base: "side".into(),
        ..new_pull("work")
    };
    merge_with(bench, new, format!("Closes #{number}"), Method::Squash).await;
    assert_eq!(server.issue_is_open(number), server.kind() != "gitea");
}

pub async fn a_pushed_commit_closes_the_issue_that_its_message_names(bench: &Bench) {
    let server = bench.server();
    let number = bench.server().open_issue("One", "", &[]);
    bench.propose("work").await;
    let merge = format!("git merge -q --no-ff -m Subject -m 'Closes #{number}' origin/work");
    bench.person(&format!(
        "git checkout -q origin/main && {merge} && git push -q origin HEAD:main"
    ));
    wait_until("the issue is closed", || !server.issue_is_open(number));
}

pub async fn a_label_has_who_gave_it_last_and_a_comment_is_made_once(bench: &Bench) {
    use greenlit_testkit::forge::{MAINTAINER, STRANGER, Who};
    let server = bench.server();
    let number = server.open_issue("One", "", &["a", "b", "c", "d"]);
    server.add_label("Ready");
    assert_eq!(bench.forge.labeller(number, "ready").await.unwrap(), None);
    server.label_issue(number, Who::Stranger, "Ready");
    for (label, who) in [("ready", STRANGER), ("b", MAINTAINER)] {
        assert_eq!(
            bench.forge.labeller(number, label).await.unwrap().unwrap(),
            who
        );
    }
    for _ in 0..2 {
        bench
            .forge
            .comment_on_issue(number, "key", "Not this one.")
            .await
            .unwrap();
    }
    assert!(
        matches!(&server.issue_comments(number)[..], [only] if only.ends_with("Not this one."))
    );
}
