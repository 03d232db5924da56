use greenlit_forge::{Merge, Method, NewPull, PullState};

use super::{Bench, new_pull};

pub async fn a_squash_lands_once(bench: &Bench) {
    let (number, _) = bench.propose("work").await;
    let head = bench.push("work", "more", "second");
    let merge = bench.squash(number, &head).await;
    let landed = bench.tip("main");
    assert_eq!(merge, Merge::Done(landed.clone()));
    assert_eq!(
        bench.person(&format!("git diff --name-only {head} {landed}")),
        ""
    );
    assert_eq!(
        bench.person(&format!("git rev-list --count {landed}..{head}")),
        "2"
    );
    assert!(
        bench
            .person("git log -1 --format=%B origin/main")
            .starts_with("The subject\n\nThe message")
    );
    assert_eq!(bench.tip("work"), head);

    let later = bench.push("main", "later", "later");
    assert_eq!(bench.squash(number, &head).await, merge);
    bench.forge.close_pull(number).await.unwrap();
    assert_eq!(
        bench.forge.pull(number).await.unwrap().state,
        PullState::Merged(landed)
    );
    assert_eq!(bench.tip("main"), later);
}

pub async fn a_merge_keeps_history_and_readies_a_draft(bench: &Bench) {
    let head = bench.push("work", "work", "new");
    let (pull, _) = bench
        .forge
        .open_pull(&NewPull {
            is_draft: true,
            ..new_pull("work")
        })
        .await
        .unwrap();
    let base = bench.push("main", "other", "other");
    let merge = bench
        .forge
        .merge(greenlit_forge::MergeRequest {
            number: pull.number,
            head: &head,
            base: None,
            method: Method::Merge,
            title: "The subject",
            message: "",
        })
        .await
        .unwrap();
    assert_eq!(merge, Merge::Done(bench.tip("main")));
    assert_eq!(
        bench.person("git log -1 --format='%P %s' origin/main"),
        format!("{base} {head} The subject")
    );
    assert!(!bench.forge.pull(pull.number).await.unwrap().is_draft);
    assert_eq!(bench.pulls()[0]["title"], "A title");
}

pub async fn only_the_named_head_is_merged(bench: &Bench) {
    let (number, judged) = bench.propose("work").await;
    let base = bench.tip("main");
    let newer = bench.push("work", "more", "unjudged");
    assert_eq!(bench.squash(number, &judged).await, Merge::HeadMoved);
    assert_eq!(bench.tip("main"), base);
    assert_eq!(
        bench.squash(number, &newer).await,
        Merge::Done(bench.tip("main"))
    );
}

pub async fn a_conflict_merges_nothing(bench: &Bench) {
    let (number, head) = bench.propose("work").await;
    let base = bench.push("main", "work", "clashing");
    assert_eq!(bench.squash(number, &head).await, Merge::Conflict);
    assert_eq!(
        (
            bench.tip("main"),
            bench.forge.pull(number).await.unwrap().state
        ),
        (base, PullState::Open)
    );

    bench.person(
        "git checkout -q origin/work && git merge -q -X ours --no-edit origin/main && git push -q origin HEAD:work",
    );
    assert_eq!(
        bench.squash(number, &bench.tip("work")).await,
        Merge::Done(bench.tip("main"))
    );
}

pub async fn a_merge_by_a_person_is_noticed(bench: &Bench) {
    let (number, head) = bench.propose("work").await;
    match &bench.server {
        Some(server) => server.merge_by_hand(number),
        None => {
            bench.person(
                "git checkout -q origin/main && git merge -q --no-ff -m m origin/work && git push -q origin HEAD:main",
            );
        }
    }
    let landed = bench.tip("main");
    bench.push("main", "later", "later");
    assert_eq!(
        bench.squash(number, &head).await,
        Merge::Done(landed.clone())
    );
    assert_eq!(
        bench.forge.pull(number).await.unwrap().state,
        PullState::Merged(landed)
    );
}

pub async fn pulls_whose_merges_were_pushed_can_be_reviewed_and_closed(bench: &Bench) {
    let mut pulls = Vec::new();
    let mut merges = String::from("git checkout -q origin/main");
    for branch in ["a", "b", "c"] {
        pulls.push(bench.propose(branch).await.0);
        merges += &format!(" && git merge -q --no-ff -m {branch} origin/{branch}");
    }
    let landings = bench.person(&format!(
        "{merges} && git push -q origin HEAD:main && git rev-parse @~2 @~1 @"
    ));
    // One is read first, which gives the forge the time to notice.
    bench.forge.pull(pulls[1]).await.unwrap();
    for (number, landing) in pulls.into_iter().zip(landings.lines()) {
        for _ in 0..2 {
            bench
                .forge
                .review(number, "landed", false, "Landed with others")
                .await
                .unwrap();
            bench.forge.close_pull(number).await.unwrap();
            let state = bench.forge.pull(number).await.unwrap().state;
            assert!(
                [
                    PullState::Closed,
                    PullState::Merged(landing.parse().unwrap())
                ]
                .contains(&state),
                "{state:?}"
            );
        }
    }
    assert!(matches!(&bench.written()[..], [only] if only.contains("Landed with others")));
    assert_eq!(Some(bench.tip("main").as_str()), landings.lines().last());
}
