use greenlit_forge::{Ci, Error, NewPull, PullState};

use super::{Bench, new_pull};

pub async fn access_gives_a_remote_that_git_can_use(bench: &Bench) {
    let access = bench.forge.access().await.unwrap();
    assert_eq!(access.default_branch, "main");
    assert!(bench.forge.can_write(&access.user).await.unwrap());
    for nobody in ["nobody", "", "..", "../../user", "bot?x=#", "ghost[bot]"] {
        assert!(!bench.forge.can_write(nobody).await.unwrap(), "{nobody}");
    }

    let remote = bench.forge.remote().await.unwrap();
    let commit = bench.push("theirs", "theirs", "new");
    assert_eq!(
        bench.repo.remotes().fetch(&remote, "theirs").await.unwrap(),
        Some(commit.clone())
    );
    assert_eq!(
        bench.repo.remotes().fetch(&remote, "ours").await.unwrap(),
        None
    );
    bench
        .repo
        .remotes()
        .push(&remote, "ours", None, &commit)
        .await
        .unwrap();
    assert_eq!(bench.tip("ours"), commit);
    assert!(
        bench
            .repo
            .remotes()
            .push(&remote, "ours", None, &bench.tip("main"))
            .await
            .is_err()
    );
    if let Some(server) = &bench.server {
        assert_eq!(remote.url, format!("{}.git", server.url()));
        assert!(
            server.pulls().is_empty() && server.statuses(bench.tip("main").as_str()).is_empty()
        );
    }
}

pub async fn opening_twice_gives_one_pull_with_the_newer_text(bench: &Bench) {
    let branch = "task/é#1&a=b+c%2F";
    let head = bench.push(branch, "odd", "new");
    let new = NewPull {
        is_draft: true,
        ..new_pull(branch)
    };
    let (first, notes) = bench.forge.open_pull(&new).await.unwrap();
    assert_eq!(
        (first.head.as_str(), first.base.as_str(), first.is_draft),
        (branch, "main", true)
    );
    assert_eq!((&first.state, notes.len()), (&PullState::Open, 0));
    assert_eq!(first.url.is_some(), bench.server.is_some());
    for other in ["a", "b", "c", "d"] {
        bench.propose(other).await;
    }

    let newer = NewPull {
        title: "\"Newer\" <ü>".into(),
        body: "Two\n\nlines & more".into(),
        is_draft: false,
        ..new
    };
    assert_eq!(bench.forge.open_pull(&newer).await.unwrap().0, first);
    assert_eq!(
        bench
            .forge
            .open_pull(&new_pull("d"))
            .await
            .unwrap()
            .0
            .number,
        5
    );
    assert_eq!(bench.forge.pull(first.number).await.unwrap(), first);
    let pulls = bench.pulls();
    assert_eq!(
        (pulls.len(), &pulls[0]["title"], &pulls[0]["body"]),
        (5, &newer.title.into(), &newer.body.into())
    );

    let elsewhere = NewPull {
        base: "a".into(),
        ..new_pull("b")
    };
    assert_eq!(bench.forge.open_pull(&elsewhere).await.unwrap().0.number, 6);
    assert!(matches!(
        bench.forge.open_pull(&new_pull("task")).await,
        Err(Error::Refused(_))
    ));
    assert!(matches!(bench.forge.pull(99).await, Err(Error::Refused(_))));
    assert!(matches!(
        bench.squash(first.number, &head).await,
        greenlit_forge::Merge::Done(_)
    ));
}

pub async fn a_closed_pull_stays_closed_and_is_not_reused(bench: &Bench) {
    let (number, head) = bench.propose("work").await;
    for _ in 0..2 {
        bench.forge.close_pull(number).await.unwrap();
        assert_eq!(
            bench.forge.pull(number).await.unwrap().state,
            PullState::Closed
        );
    }
    assert!(matches!(
        bench.squash(number, &head).await,
        greenlit_forge::Merge::Forbidden(_)
    ));

    let (second, _) = bench.forge.open_pull(&new_pull("work")).await.unwrap();
    assert_eq!((second.number, second.state), (number + 1, PullState::Open));
    if let Some(server) = &bench.server {
        server.close_by_hand(second.number);
        assert_eq!(
            bench.forge.pull(second.number).await.unwrap().state,
            PullState::Closed
        );
    }
}

pub async fn a_review_is_posted_once_for_each_key(bench: &Bench) {
    let (number, _) = bench.propose("work").await;
    for round in ["first", "second"] {
        for key in ["qa-1", "qa-2", "qa --> 3", "qa-10", "qa-11"] {
            bench
                .forge
                .review(number, key, key != "qa-2", &format!("{round} of {key}"))
                .await
                .unwrap();
        }
    }
    let written = bench.written();
    assert_eq!(written.len(), 5, "{written:?}");
    assert!(
        written.iter().all(|body| body.contains("first of qa")),
        "{written:?}"
    );
    assert_eq!(bench.forge.comments(number).await.unwrap(), []);
    assert!(bench.forge.comments(99).await.is_err());
}

pub async fn its_own_status_is_not_ci(bench: &Bench) {
    let (_, head) = bench.propose("work").await;
    assert_eq!(bench.forge.ci(&head, &[]).await.unwrap(), Ci::Absent);
    let description = "✅ 🎉 passed\nall ".repeat(50);
    for is_green in [true, true, false, false, true] {
        bench
            .forge
            .set_status(&head, is_green, &description)
            .await
            .unwrap();
        assert_eq!(bench.forge.ci(&head, &[]).await.unwrap(), Ci::Absent);
    }
    if let Some(server) = &bench.server {
        let expected = ["success", "failure", "success"]
            .map(|state| ("greenlit".to_owned(), state.to_owned()));
        assert_eq!(server.statuses(head.as_str()), expected);
    }
}
